"""A tab of the machine's own Chromium, headless and kept off the network."""

import shutil
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from tests.support.tiers import assert_second_tier, unavailable

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def expect(*arguments):
    """Playwright's `expect`, imported on use, since the first tier collects these tests without it."""
    from playwright import async_api

    async_api.expect.set_options(timeout=60_000)  # for a busy machine
    return async_api.expect(*arguments)


@asynccontextmanager
async def open_tab():
    """Yields a Playwright page. Fails if a script threw, or the page asked for anything off this machine."""
    assert_second_tier()
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("Chromium is not installed. scripts/setup-runtimes installs it.")
    from playwright.async_api import async_playwright

    faults = []

    def note_request(request):
        if urlsplit(request.url.removeprefix("blob:")).hostname not in ("127.0.0.1", "localhost", None):
            faults.append(request.url)

    def note_message(message):
        if "Content Security Policy" in message.text:  # which stops a request before it is seen
            faults.append(message.text)

    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium, args=_FLAGS) as browser,
    ):
        tab = await browser.new_page(viewport={"width": 1280, "height": 800})
        tab.set_default_timeout(60_000)
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("request", note_request)
        tab.on("console", note_message)
        yield tab
    assert not faults, faults
