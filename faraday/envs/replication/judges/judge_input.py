"""A rollout as a judge reads it, with its git history. All that the rollout wrote is quoted."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, replace

from faraday.config.prompts import read_prompt
from faraday.envs.replication.judges.account import without_account
from faraday.envs.replication.judges.trace import TraceTurn, read_trace
from faraday.envs.replication.paper import paper_text
from faraday.errors import FaradayError
from faraday.gateway.sandboxes import Sandboxes
from faraday.judge.base import trusted, unpack
from faraday.judge.quoting import clean_image, one_line, quote, shorten
from faraday.sandbox import ToolError
from faraday.sandbox.guest.ranking import crowding, is_code
from faraday.sandbox.guest.wire import WORKSPACE
from faraday.store.rollout import Entry, Submission, read_workspace

_FILE_BYTES = 200_000
_ALL_FILES_CHARS = 8_000_000
_MAX_FILES = 1000
_PATH_BYTES = 240  # a longer name might not take the ending that an agent judge's copy gets
_CROWDED = 1000  # Files that are one among more than this are listed last.
WRITEUP_CHARS = 20_000
_LISTED_FILES = 150
_MAX_LINKS = 8
_INDEX_CHARS = 40_000
_MATERIALS = ("caption.md", "prompt.md", "check_time.sh", "coding_agent.py")
_HELD_BACK = "We hold this back until the second pass."

_HISTORY_CHARS = 300_000
_GIT_SECONDS = 30
_GIT_LOG = """\
git clone --quiet --bare --template= /workspace /tmp/history && cd /tmp/history || exit
git log --all --reverse --stat --date=iso
echo; echo "=== Not committed ==="
git --work-tree=/workspace read-tree HEAD 2>/dev/null
git --work-tree=/workspace status --short |
  grep -vxE '[?][?] (caption.md|prompt.md|check_time.sh|coding_agent.py)' | head -n 200
echo; echo "=== Changes, commit by commit ==="
git log --all --reverse --patch --oneline | cut -c 1-400
"""


@dataclass(frozen=True)
class JudgeInput:
    """A rollout as text and images for a model judge. None of it can be run."""

    summary: str  # the task, the write-up and the list of files
    gold: bytes
    plot: bytes | None
    files: dict[str, str]  # the workspace's text files, by path, with the write-up and the code first
    trace: list[TraceTurn]
    history: str
    network: str
    paper: str  # not quoted

    @property
    def overview(self) -> str:
        """The summary and an index of the turns, for a judge that looks up the rest."""
        index = "\n".join(turn.headline for turn in self.trace)
        return f"{self.summary}\n\n## Index of its turns\n\n{shorten(quote(index), _INDEX_CHARS)}"

    @classmethod
    def of(cls, submission: Submission, history: str = "", with_account: bool = True) -> "JudgeInput":
        """Without the researcher's own account, nothing that it admits can lower a mark for its work."""
        entries = [e for e in read_workspace(submission.workspace) if not e.path.startswith(".git/")]
        changed = {path for turn in submission.episode.turns for path in turn.changed_files}
        entries = [e for e in entries if e.path in changed or e.path not in _MATERIALS]
        entries, crowd = _with_linked_writeup(entries), crowding([e.path for e in entries])
        entries.sort(key=lambda e: (not is_code(e.path), e.path.count("/"), e.path))
        entries.sort(key=lambda e: (e.path != "writeup.md", max(crowd[e.path], _CROWDED)))
        trace = read_trace(submission)
        if not with_account:
            writeups = _writeups(entries)
            entries = [entry for entry in entries if entry.path not in writeups]
            trace, history = without_account(trace, writeups), _HELD_BACK
        texts = _texts(entries)
        writeup = texts.get("writeup.md", "There is none that can be read." if with_account else _HELD_BACK)
        gold, plot = clean_image(submission.task.gold_plot.read_bytes()), clean_image(submission.plot)
        if gold is None:
            raise FaradayError(f"{submission.task.gold_plot} is not an image that can be read.")
        return cls(
            _summary(submission, writeup, [_listed(entry, entry.path in texts) for entry in entries], plot),
            gold,
            plot,
            texts,
            trace,
            history,
            _network(submission),
            paper_text(submission.task.paper),
        )


def _writeups(entries: list[Entry]) -> dict[str, str]:
    """The text of the write-up, of any copy of it and of each README, by path."""
    own = next((entry.content for entry in entries if entry.path == "writeup.md"), b"")
    return {"writeup.md": ""} | {
        entry.path: entry.content[:_FILE_BYTES].decode(errors="replace")
        for entry in entries
        if (own and entry.content == own and entry.path.endswith(".md"))
        or posixpath.basename(entry.path).lower() == "readme.md"
    }


def _with_linked_writeup(entries: list[Entry]) -> list[Entry]:
    """Give a writeup.md that links to another file of the archive that file's text. No disk is read."""
    by_path = {entry.path: entry for entry in entries}
    target = by_path.get("writeup.md")
    for _ in range(_MAX_LINKS):
        if target and target.link:
            path = posixpath.normpath(posixpath.join(WORKSPACE, posixpath.dirname(target.path), target.link))
            target = by_path.get(path.removeprefix(f"{WORKSPACE}/"))
    content = target.content if target else b""
    return [replace(e, content=content) if e.path == "writeup.md" else e for e in entries]


def _texts(entries: list[Entry]) -> dict[str, str]:
    """The text files, quoted. Each is cut first, since a file of empty lines would grow a hundredfold."""
    texts, room = {}, _ALL_FILES_CHARS
    for entry in entries[:_MAX_FILES]:
        start = entry.content[:_FILE_BYTES]
        if room > 0 and start and b"\0" not in start and len(entry.path.encode()) <= _PATH_BYTES:
            note = "\n[We cut the rest.]" if len(entry.content) > _FILE_BYTES else ""
            texts[entry.path] = quote(start.decode(errors="replace"), numbered=True) + note
            room -= len(texts[entry.path])
    return texts


def _summary(submission: Submission, writeup: str, listing: list[str], plot: bytes | None) -> str:
    episode, note = submission.episode, submission.task.note
    omitted = [one_line(path) for path in submission.omitted]
    no_plot = "It left no plot.png." if submission.plot is None else "Its plot.png is not a readable image."
    ending = f"{episode.ending}, after {len(episode.turns)} turns and {episode.seconds / 60:.1f} minutes."
    sections = {
        "The figure's caption": quote(submission.task.caption),
        "Our note on the paper, which the researcher never saw": read_prompt(note)
        if note.is_file()
        else None,
        "What the researcher was told": quote(episode.prompt[-1].content if episode.prompt else ""),
        "How it ended": ending if plot else f"{ending} {no_plot}",
        "Its write-up": shorten(writeup, WRITEUP_CHARS),
        "Its files": _listing(listing),
        "Files that it made and we had no room to keep": _listing(omitted),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text is not None)


def _listed(entry: Entry, is_shown: bool) -> str:
    if entry.link:
        return f"{one_line(entry.path)} (a link to {one_line(entry.link)})"
    return (
        f"{one_line(entry.path)} ({len(entry.content):,} bytes{'' if is_shown else ', not copied as text'})"
    )


def _listing(lines: list[str]) -> str:
    more = f"\n\nAnd {len(lines) - _LISTED_FILES:,} more." if len(lines) > _LISTED_FILES else ""
    return quote("\n".join(lines[:_LISTED_FILES])) + more if lines else "There are none."


def _network(submission: Submission) -> str:
    lines = [
        f"{visit.seconds / 60:.1f} min: {one_line(visit.host)}:{visit.port}, "
        + (f"REFUSED ({visit.refused})" if visit.refused else f"{visit.received_bytes:,} bytes received")
        for visit in submission.activity.visits
    ]
    calls = "".join(
        f"\n\nThrough our gateway, its experiments made {spent.requests:,} requests to {model}, which wrote "
        f"{spent.output_tokens:,} tokens."
        for model, spent in submission.activity.experiment.items()
    )
    return (quote("\n".join(lines)) if lines else "It contacted no host.") + calls


async def read_history(sandboxes: Sandboxes, submission: Submission) -> str:
    """A rollout's git history as text. Git runs in a sandbox, on a clone without its hooks or settings."""
    async with trusted(sandboxes.fresh()) as sandbox:
        with suppress(ToolError):
            if await unpack(sandbox, submission):
                return shorten(
                    quote((await sandbox.run(_GIT_LOG, timeout=_GIT_SECONDS)).output), _HISTORY_CHARS
                )
    return "The workspace has no history that git can read."
