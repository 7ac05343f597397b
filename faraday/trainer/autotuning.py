"""Makes Triton's autotuner compile a kernel's candidates on all cores. Left alone, it takes them in turn."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest import mock


@contextmanager
def compiling_in_parallel() -> Iterator[None]:
    triton = import_module("triton")
    time_candidate = triton.runtime.Autotuner._bench

    def compile_all_first(tuner: Any, *args: Any, config: Any, **options: Any) -> Any:
        # A candidate that doesn't compile raises when its turn comes, and the tuner then drops it.
        with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for candidate in tuner.prune_configs(options):
                tuner.fn.run(*args, **options | candidate.all_kwargs() | {"warmup": True})
        return time_candidate(tuner, *args, config=config, **options)

    with mock.patch.object(triton.runtime.Autotuner, "_bench", compile_all_first):
        yield
