"""The papers that a command line names."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from faraday.envs.replication.task_set import INDEX
from faraday.errors import FaradayError
from faraday.tasks.build.listing import read_listing
from faraday.tasks.build.source import Source, from_file, from_reference

LISTING = "papers.csv"

_Lists = Callable[[Path], list[Source]]  # the rows of a folder's papers.csv


def gather(inputs: Iterable[str], note: Callable[[str], None]) -> list[Source]:
    """Each paper once, in the order given. Nothing is downloaded and no PDF is opened."""
    by_origin: dict[str, Source] = {}
    listed_in = cache(lambda folder: _listed_in(folder, note))  # papers/*.pdf asks for one list many times
    for source in (source for text in inputs for source in _sources(text, listed_in, note)):
        origin = os.path.realpath(source.file) if source.file else source.origin
        first = by_origin.setdefault(origin, source)
        if _is_bare(first):  # a list that is named later still describes it
            by_origin[origin] = first if _is_bare(source) else source
        elif (source.split, source.domain) not in ((first.split, first.domain), (None, None)):
            raise FaradayError(
                f"{source.origin} is given twice, as {first.id} and {source.id}, with different domains or "
                "splits. A paper belongs to one split: give it once."
            )
    by_id: dict[str, Source] = {}
    for source in by_origin.values():
        if (first := by_id.setdefault(source.id.lower(), source)) is not source:
            raise FaradayError(
                f"{first.origin} and {source.origin} would both have the id {source.id}. Leave one out, "
                "or give them different names or ids."
            )
    return list(by_id.values())


def _is_bare(source: Source) -> bool:
    return source == (from_file(source.file) if source.file else from_reference(source.origin))


def _sources(text: str, listed_in: _Lists, note: Callable[[str], None]) -> list[Source]:
    path = Path(text).expanduser()
    if os.path.isdir(path):  # noqa: PTH112, since Path raises on a URL too long for a file's name
        return _folder(path, listed_in, note)
    if os.path.isfile(path):  # noqa: PTH113
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return read_listing(path, note)
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            raise FaradayError(f'{path} is a spreadsheet. Save it as "CSV UTF-8".')
        rows = listed_in(path.parent)
        own = [row for row in rows if row.file and row.file.resolve() == path.resolve()]
        return own or _unlisted([path], rows, note)
    if source := from_reference(text):
        return [source]
    raise FaradayError(f"{text} is not a file, a folder, an arXiv id or a URL.")


def _listed_in(folder: Path, note: Callable[[str], None]) -> list[Source]:
    lists = sorted(file for file in folder.iterdir() if file.name.lower() == LISTING)
    return read_listing(lists[0], note) if lists else []


def _folder(top: Path, listed_in: _Lists, note: Callable[[str], None]) -> list[Source]:
    listed, files = list[Source](), list[Path]()
    for name, folders, names in os.walk(top):
        folder = Path(name)
        # A task set's PDFs are redacted copies.
        folders[:] = sorted(f for f in folders if f[0] != "." and not (folder / f / INDEX).exists())
        if INDEX in names:
            folders.clear()
        listed += listed_in(folder)
        files += [folder / n for n in sorted(names) if n.lower().endswith(".pdf") and n[0] != "."]
    if not listed and not files:
        raise FaradayError(f"There are no PDFs in {top}.")
    return listed + _unlisted(files, listed, note)


def _unlisted(files: list[Path], listed: list[Source], note: Callable[[str], None]) -> list[Source]:
    known = {source.file.resolve() for source in listed if source.file}
    unlisted = [file for file in files if file.resolve() not in known]
    if listed and unlisted:
        # A slip in a file's name would otherwise put a held-out paper into training.
        if lost := [source.file for source in listed if source.file and not source.file.exists()]:
            raise FaradayError(
                f"{LISTING} lists {lost[0]}, which is missing, and doesn't list {unlisted[0]}. "
                "Mend the name, or delete the row."
            )
        note(f"No row in {LISTING}, so no year or domain: {', '.join(file.name for file in unlisted)}.")
    return [from_file(file) for file in unlisted]
