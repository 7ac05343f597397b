import asyncio
import itertools
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from faraday.errors import FaradayError
from faraday.taskgen.build import download
from faraday.taskgen.build.builder import Options, build
from faraday.taskgen.build.source import Source, from_reference
from faraday.taskgen.build.state import SplitRule
from tests.taskgen.build.articles import article


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """Stands in for arXiv. It gives its `answers` in turn, and then a paper."""
    site = SimpleNamespace(answers=[], requests=[], paper=article(tmp_path / "a.pdf", 1).read_bytes())

    async def answer(request):
        site.requests.append(
            (time.monotonic(), request.raw_path, request.path, request.headers["User-Agent"])
        )
        return site.answers.pop(0) if site.answers else web.Response(body=site.paper)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with Server(app, host="127.0.0.1") as server:
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(download, "ARXIV", str(server.make_url("/pdf/")))
        monkeypatch.setattr(download, "INTERVAL", 0.05)
        site.url = str(server.make_url(""))
        yield site


async def test_requests_are_spaced_named_and_cached(site):
    site.answers = [web.Response(status=302, headers={"Location": "/moved"})]
    downloader, sources = download.Downloader(print), [*map(from_reference, ["1706.03762v2", "cs/0101001"])]
    for _ in range(2):
        files = await asyncio.gather(*map(downloader.fetch, sources))
    times, _, paths, agents = zip(*site.requests, strict=True)
    assert paths == ("/pdf/1706.03762v2", "/moved", "/pdf/cs/0101001")
    assert all(later - earlier >= 0.045 for earlier, later in itertools.pairwise(times))
    assert agents[0].startswith("faraday/") and files[1].read_bytes() == site.paper


async def test_retry_after_is_heeded(site):
    site.answers = [web.Response(status=429, headers={"Retry-After": "1"})]
    await download.Downloader(print).fetch(from_reference("1706.03762"))
    assert site.requests[1][0] - site.requests[0][0] >= 0.99


@pytest.mark.parametrize(
    ("answer", "message", "goes_on"),
    [
        ({"status": 404}, "404", True),
        ({"text": "<html>Log in</html>"}, "not a PDF", True),
        ({"body": b"%PDF-" + bytes(100_000)}, "over the limit", True),
        ({"status": 403}, "403", False),
        ({"status": 503, "headers": {"Retry-After": "7200"}}, "120 minutes", False),
    ],
)
async def test_a_failed_download_is_named_and_not_cached(site, monkeypatch, answer, message, goes_on):
    monkeypatch.setattr(download, "MAX_BYTES", 50_000)
    site.answers = [web.Response(**answer)]
    downloader, source = download.Downloader(print), from_reference("1706.03762")
    with pytest.raises(FaradayError, match=message):
        await downloader.fetch(source)
    if goes_on:
        assert (await downloader.fetch(source)).read_bytes() == site.paper
    else:
        with pytest.raises(FaradayError, match="not tried"):
            await downloader.fetch(source)


async def test_the_proxy_variable_is_used(site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url)
    await download.Downloader(print).fetch(from_reference(f"{site.url}/a.pdf"))
    assert site.requests[0][1] == f"{site.url}/a.pdf"  # only a proxy is sent the whole URL


async def test_a_download_must_show_its_title(site, tmp_path):
    sources = [
        Source("wrong", arxiv="1706.03762", title="A Study of Monotone Operators"),
        Source("right", arxiv="1412.6980", title="A STUDY of momentum."),
    ]
    report = await build(sources, tmp_path / "set", Options(SplitRule(), 2, 60), print, lambda: None)
    assert list(report.built) == ["right"]
    assert "doesn't show the title" in report.failed["wrong"]


async def test_a_download_that_cant_be_read_is_fetched_again(site, tmp_path):
    site.answers = [web.Response(body=site.paper[:300])]
    order = [from_reference("1706.03762")], tmp_path / "set", Options(SplitRule(), 1, 60), print, lambda: None
    assert "damaged" in (await build(*order)).failed["1706.03762"]
    assert list((await build(*order)).built) == ["1706.03762"]
