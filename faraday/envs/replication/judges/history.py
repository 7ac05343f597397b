"""A rollout's git history as text. Git runs in a sandbox, on a clone without its hooks or settings."""

from contextlib import suppress

from faraday.gateway.sandboxes import Sandboxes
from faraday.judge.quoting import quote, shorten
from faraday.judge.sitting import trusted, unpack
from faraday.records.rollout import Submission
from faraday.sandbox import ToolError

_CHARS = 300_000
_SECONDS = 30
_LOG = """\
git clone --quiet --bare --template= /workspace /tmp/history && cd /tmp/history || exit
git log --all --reverse --stat --date=iso
echo; echo "=== Not committed ==="
git --work-tree=/workspace read-tree HEAD 2>/dev/null
git --work-tree=/workspace status --short |
  grep -vxE '[?][?] (caption.md|prompt.md|check_time.sh|coding_agent.py)' | head -n 200
echo; echo "=== Changes, commit by commit ==="
git log --all --reverse --patch --oneline | cut -c 1-400
"""


async def read_history(sandboxes: Sandboxes, submission: Submission) -> str:
    async with trusted(sandboxes.fresh()) as sandbox:
        with suppress(ToolError):
            if await unpack(sandbox, submission):
                return shorten(quote((await sandbox.run(_LOG, timeout=_SECONDS)).output), _CHARS)
    return "The workspace has no history that git can read."
