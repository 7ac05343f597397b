import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from faraday.envs.replication.task_set import load_tasks
from faraday.taskgen.review.server import serving
from tests.support.browser import expect, open_tab
from tests.taskgen.papers import BOX, CAPTION, SIDE
from tests.taskgen.review.sets import set_hash, statuses

pytestmark = pytest.mark.browser

MARKUP = '</textarea><img src="x" onerror="throw 1"><b>Loss</b> &amp; ±'


@asynccontextmanager
async def tunnel_to(address):
    """As `ssh -L` does it, from another port."""
    far = urlsplit(address)

    async def copy(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
        writer.close()

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(far.hostname, far.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as server:
        yield f"http://localhost:{server.sockets[0].getsockname()[1]}{far.path}"


async def test_a_review_through_a_tunnel(root):
    (root / "a/caption.md").write_text(MARKUP)
    async with serving(root) as address, tunnel_to(address) as near, open_tab() as tab:

        async def press(key, message):
            await tab.keyboard.press(key)
            await expect(tab.locator("#message")).to_contain_text(message)

        await tab.goto(near)
        await expect(tab.locator("#gold img, #page img")).to_have_count(2)
        await expect(tab.locator("#caption")).to_have_value(MARKUP)
        await press("a", "Accepted a.")
        await press("r", "Rejected b.")
        await press("u", "Took in b.")
        await tab.fill("#caption", "A slip.")
        await press("Control+Enter", "Fixed b.")
        await tab.keyboard.press("u")
        await expect(tab.locator("#caption")).to_have_value(CAPTION)
        await tab.fill("#reason", MARKUP)
        await press("Enter", "Rejected b.")
        await tab.keyboard.press("k")
        await expect(tab.locator("#state")).to_have_text(f"Rejected: {MARKUP}")
        assert await tab.locator("b, [onerror]").count() == 0

        await tab.keyboard.press("j")
        await tab.keyboard.press("o")
        sheet = await tab.locator(".sheet.editable").bounding_box()

        async def drag(*corners):
            for x, y in corners:
                await tab.mouse.move(*(sheet[k] + v * sheet["width"] / SIDE for k, v in [("x", x), ("y", y)]))
                await (tab.mouse.down() if (x, y) == corners[0] else tab.mouse.up())

        await drag((80, 80), (390, 330))
        await press("Control+Enter", "caption")  # which this box takes in
        await press("k", "isn't saved")
        await tab.keyboard.press("Escape")
        await drag(BOX[:2], (90, 92))
        await tab.fill("#caption", "Figure 1: Loss.")
        await press("Control+Enter", "Fixed c.")

        await tab.select_option("#status", "turned_down")
        await press("t", "Took in d.")
        await expect(tab.locator("#hash")).to_have_text(set_hash(root)[:12])

    assert statuses(root) == {"a": "accepted", "b": "rejected", "c": "pending", "d": "pending"}
    fixed = load_tasks(root)[1]
    assert fixed.caption == "Figure 1: Loss."
    assert fixed.bbox == pytest.approx((90, 92, 300, 300), abs=1)
