from contextlib import asynccontextmanager

import aiohttp
import pytest

from faraday.viewer.server import serving
from faraday.viewer.site import Site
from tests.support.invented_run import InventedRun


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def run(tmp_path):
    return InventedRun(tmp_path / "run")


class Viewer:
    def __init__(self, site, root, client):
        self.site, self.root, self.client = site, root, client
        self.base = f"{root}{next(iter(site.subjects), '')}/"

    async def get(self, address, status=200, **options):
        async with self.client.get(self.base + address, **options) as reply:
            body = await reply.read()
        assert reply.status == status, body
        return body.decode(errors="replace")


@asynccontextmanager
async def viewing(*paths):
    """Its index is whole before the first request."""
    site = Site(paths)
    list(site.refresh())
    async with serving(site) as root, aiohttp.ClientSession() as client:
        yield Viewer(site, root, client)
