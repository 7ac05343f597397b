"""Short ways to run a command that must succeed, and to wait for something to happen."""

import asyncio
import shlex


async def output_of(sandbox, command):
    result = await sandbox.run(command, timeout=60)
    assert result.exit_code == 0, result.output
    return result.output.strip()


def python(source):
    return f"python -c {shlex.quote(source)}"


async def sleepers(sandbox):
    return int(await output_of(sandbox, "cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep; true"))


async def until_sleepers(sandbox, count):
    async with asyncio.timeout(30):
        while await sleepers(sandbox) != count:
            await asyncio.sleep(0.02)
