"""Where inputs are cached, and task sets that are kept on the Hugging Face Hub."""

import os
import re
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, Self

from faraday.errors import FaradayError

_SCHEME = "hf://"
_WORD = r"\w[\w.-]*"
# The Hub's own tools write hf://datasets/OWNER/NAME.
_NAME = re.compile(rf"{_SCHEME}(?:datasets/)?({_WORD}/{_WORD})/?(?:@({_WORD}(?:/{_WORD})*))?", re.ASCII)
_INDEX = "tasks.jsonl"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "faraday"


class HubSet(NamedTuple):
    repository: str
    revision: str

    @classmethod
    def named(cls, path: str) -> Self | None:
        """The set that an hf:// path names, or None for any other path."""
        if not path.startswith(_SCHEME):
            return None
        if not (match := _NAME.fullmatch(path)):
            raise ValueError(f"name a set on the Hub as {_SCHEME}OWNER/NAME or {_SCHEME}OWNER/NAME@REVISION")
        return cls(match[1], match[2] or "main")

    def fetch(self) -> Path:
        """Download the set into Faraday's cache, which every worker is told of and no sandbox sees."""
        return _snapshot(self, cache_folder() / "hub")

    def __str__(self) -> str:
        return f"{_SCHEME}{self.repository}@{self.revision}"


def checked_name(path: str) -> str:
    HubSet.named(path)
    return path


def is_snapshot(folder: Path) -> bool:
    """Whether this set lies in a cache of the Hub's, ours or the user's, where nothing else may write."""
    return folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("datasets--")


@cache  # a process keeps to one commit, though the branch may move during a run
def _snapshot(hub_set: HubSet, cache_dir: Path) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # they show even for a cached set
    from huggingface_hub import errors, snapshot_download

    download = partial(snapshot_download, hub_set.repository, repo_type="dataset", cache_dir=cache_dir)
    try:
        # The index comes first, since a mistyped name may be that of a terabyte of something else.
        snapshot = Path(download(revision=hub_set.revision, allow_patterns=_INDEX))
        if (snapshot / _INDEX).is_file():
            download(revision=snapshot.name, ignore_patterns=".*")  # whole papers, if they were published
            return snapshot
        fault = f"it is not a task set, as it has no {_INDEX} at its top."
    except errors.GatedRepoError:
        fault = "it is gated. Ask for access on its page, then set HF_TOKEN or run `hf auth login`."
    except errors.RepositoryNotFoundError:
        fault = "the Hub shows no such dataset. If it is private, set HF_TOKEN or run `hf auth login`."
    except errors.RevisionNotFoundError:
        fault = f"the dataset has no branch, tag or commit {hub_set.revision}."
    except errors.LocalEntryNotFoundError:
        fault = (
            f"the Hub can't be reached, or HF_HUB_OFFLINE is set, and {cache_dir} has no whole copy. "
            f"Run `faraday doctor recipe=stage_iv tasks.path={hub_set}` on a machine that is online and "
            "shares that folder."
        )
    except Exception as error:  # of the disk, of HTTP, or of the Hub's storage client
        fault = (str(error).strip() or type(error).__name__).splitlines()[0]
    raise FaradayError(f"Can't fetch {hub_set}: {fault}")
