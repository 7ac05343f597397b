"""An object in a process of its own, called like a coroutine."""

import asyncio
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar, cast

import ray
from ray.exceptions import RayActorError, RayTaskError

from faraday.cluster.garbage import long_lived_objects
from faraday.config.parts import Code, loaded_code, use_code
from faraday.errors import ActorDied

T = TypeVar("T")


class _Host:
    """Builds its object on request and not in a constructor, so that an error arrives as itself."""

    async def run(self, function: Callable[[], Any]) -> Any:
        return function()

    async def build(self, make: Callable[[], Any], code: Code) -> None:
        use_code(code)
        with long_lived_objects():
            self._object = make()

    async def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self._object, method)(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result


class Actor:
    def __init__(self, role: str, **where: Any) -> None:
        """`where` is Ray's options for scheduling it."""
        self._role = role
        # So that `ps` and Ray's logs say what it is: ray::RolloutWorker, say.
        named = type(re.sub(r"\W", "", role.title()), (_Host,), {})
        self._handle: Any = ray.remote(named).options(num_cpus=0, max_concurrency=100_000, **where).remote()

    async def run(self, function: Callable[[], T]) -> T:
        return cast(T, await self._result(self._handle.run.remote(function)))

    async def build(self, make: Callable[[], Any]) -> None:
        """`make` runs in the actor's process, so heavy imports inside it stay out of this one."""
        await self._result(self._handle.build.remote(make, loaded_code()))

    async def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return await self._result(self._handle.call.remote(method, *args, **kwargs))

    def kill(self) -> None:
        ray.kill(self._handle)

    async def _result(self, reference: Any) -> Any:
        try:
            return await reference
        except asyncio.CancelledError:
            if ray.is_initialized():  # or else this would start a cluster
                ray.cancel(reference)
            raise
        except RayTaskError as error:
            raise error.cause from RuntimeError(f"in the {self._role}:\n{error}")
        except (RayActorError, ray.exceptions.OutOfMemoryError) as error:
            said = str(error).strip().splitlines()[-1].partition("Some common causes")[0]
            cause = textwrap.shorten(said, 300).rstrip(".")
            raise ActorDied(f"The {self._role}'s process died (Ray says: {cause}).", self._role) from None
