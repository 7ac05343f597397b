"""Ray actors, and the group of them that is reserved together and ends together."""

import asyncio
import inspect
import os
import re
import resource
import textwrap
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import ray
from ray.exceptions import RayActorError, RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from faraday.cluster.gc import long_lived_objects
from faraday.cluster.placement import Machine, Placement
from faraday.config.paths import cache_folder
from faraday.config.settings import Settings
from faraday.config.user_code import Code, loaded_code, use_code
from faraday.errors import ActorDied, FaradayError
from faraday.kernel_cache import use_kernel_cache

T = TypeVar("T")

_RESERVING_SECONDS = 120
_WATCHING_SECONDS = 5
_CLOSING_SECONDS = 150  # for the workers' snapshots
# Another machine's Ray was started without them. They go in a call, since Ray would log a runtime_env.
_PASSED_ON = [
    f"{provider}_{name}" for provider in ("OPENAI", "ANTHROPIC") for name in ("API_KEY", "BASE_URL")
]
_PASSED_ON += [case(f"{name}_proxy") for name in ("http", "https", "no") for case in (str.lower, str.upper)]
_PASSED_ON += ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GLOO_SOCKET_IFNAME"]
_PASSED_ON += [
    "CONTAINERD_ADDRESS",
    "CONTAINERD_NAMESPACE",
    "DOCKER_HOST",
    "CUDA_HOME",
    "TORCH_COMPILE_DISABLE",
]
_PASSED_ON_PREFIXES = ("NCCL_", "TRITON_", "FLA_", "VLLM_", "FLASHINFER_", "TORCHINDUCTOR_", "PYTORCH_")


class _Host:
    """The Ray actor that hosts an object. It builds it on request, so that an error arrives as itself."""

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
    """A handle on one actor's process, which raises ActorDied if that dies."""

    def __init__(self, role: str, **scheduling: Any) -> None:
        """`scheduling` is Ray's options for placing it."""
        self._role = role
        # So that `ps` and Ray's logs say what it is: ray::RolloutWorker, say.
        named = type(re.sub(r"\W", "", role.title()), (_Host,), {})
        self._handle: Any = (
            ray.remote(named).options(num_cpus=0, max_concurrency=100_000, **scheduling).remote()
        )

    async def run(self, function: Callable[[], T]) -> T:
        return cast(T, await self._result(self._handle.run.remote(function)))

    async def build(self, make: Callable[[], Any]) -> None:
        """Create the hosted object. `make` runs in the actor's process, and so do its heavy imports."""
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
            last_line = str(error).strip().splitlines()[-1].partition("Some common causes")[0]
            cause = textwrap.shorten(last_line, 300).rstrip(".")
            raise ActorDied(f"The {self._role}'s process died (Ray says: {cause}).", self._role) from None


class ActorGroup:
    """The actors of one start, in one Ray placement group."""

    def __init__(self, placement: Placement, env: Mapping[str, str], scratch: Path | None) -> None:
        self.placement, self._env, self._scratch = placement, env, scratch
        self._machines = placement.machines
        self._actors: list[Actor] = []
        self.closers: list[Callable[[], Awaitable[object]]] = []
        cards = [{c for p in placement.models if p.machine == m for c in p.cards} for m in self._machines]
        labels = [{"ray.io/node-id": machine.node} for machine in self._machines if machine.node]
        # Ray counts the cards and we name them, since its own choice could be one that is cut into slices.
        bundles: list[dict[str, float]] = [{"memory": 1 << 20, "GPU": len(own)} for own in cards]
        self.group: Any = placement_group(bundles, bundle_label_selector=labels or None)

    async def actor(
        self, role: str, machine: Machine, *, threads: int = 1, gpus: Sequence[str] = ()
    ) -> Actor:
        """Start an empty actor. Its environment is set before torch is imported, to hold in every thread."""
        _require_alive(machine)
        strategy = PlacementGroupSchedulingStrategy(self.group, self._machines.index(machine))
        self._actors.append(actor := Actor(role, scheduling_strategy=strategy))
        own = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
        env = {**self._env, **own, "CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        setting_up = asyncio.create_task(actor.run(partial(_set_up_process, env, self._scratch)))
        try:
            while not (await asyncio.wait([setting_up], timeout=_WATCHING_SECONDS))[0]:
                _require_alive(machine)  # Ray hears of a machine's death only after a while
        finally:
            setting_up.cancel()
        setting_up.result()
        return actor

    async def stop(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*(close() for close in self.closers), return_exceptions=True)
        for actor in self._actors:
            actor.kill()
        remove_placement_group(self.group)


@asynccontextmanager
async def start_actors(settings: Settings, placement: Placement) -> AsyncIterator[ActorGroup]:
    roles = (settings.coder, settings.judge, settings.rubric, settings.researcher)
    names = [*_PASSED_ON, *(role.key_env for role in roles if role.key_env)]
    names += [name for name in os.environ if name.startswith(_PASSED_ON_PREFIXES)]
    env = {name: os.environ[name] for name in names if name in os.environ} | {
        "HOME": str(Path.home()),  # our own Ray has another, but container runtimes keep images in the user's
        "XDG_CACHE_HOME": str(cache_folder().parent),
        "HF_HUB_OFFLINE": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }
    for machine in placement.machines:
        _require_alive(machine)
    actors = ActorGroup(placement, env, settings.run.scratch)
    try:
        if not await asyncio.to_thread(_is_reserved, actors):
            raise FaradayError(
                "Ray can't reserve the models' GPUs. See `ray status`: another job may hold them, "
                "or a node was started with too low a --num-gpus."
            )
        yield actors
    finally:
        await actors.stop()


def _require_alive(machine: Machine) -> None:
    """Refuse a machine that has left the cluster, for which Ray would wait for ever."""
    if machine.node and not any(node["Alive"] and node["NodeID"] == machine.node for node in ray.nodes()):
        raise FaradayError(
            f"The machine {machine.address} has left the Ray cluster. The same command resumes, "
            "on the machines that it then finds."
        )


def _is_reserved(actors: ActorGroup) -> bool:
    return bool(actors.group.wait(_RESERVING_SECONDS))


def _set_up_process(env: Mapping[str, str], scratch: Path | None) -> None:
    os.environ.update(env)
    if env["CUDA_VISIBLE_DEVICES"]:
        use_kernel_cache(scratch)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # the usual 1,024 files are too few for fifty sandboxes' tunnels
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
