"""A conformance suite: every runtime in the `runtime` fixture must pass all tests that use it."""

from contextlib import AsyncExitStack

import pytest

from faraday.sandbox import Bubblewrap, open_sandbox, scratch_folder


@pytest.fixture(scope="session", params=[Bubblewrap])
def runtime(request):
    runtime = request.param()
    assert runtime.problems() == []
    return runtime


@pytest.fixture
def workspace():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture
async def start(runtime):
    """Opens a sandbox on a fresh workspace, with the given options, for the rest of the test."""
    async with AsyncExitStack() as stack:

        async def start(**options):
            workspace = stack.enter_context(scratch_folder())
            return await stack.enter_async_context(open_sandbox(runtime, workspace, **options))

        yield start


@pytest.fixture
async def sandbox(start):
    return await start()
