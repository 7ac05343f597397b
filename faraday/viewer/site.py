"""All that one viewer shows: its sources, each with an index and its tasks' figures, and its campaigns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from faraday.errors import FaradayError
from faraday.viewer.campaign import Campaign
from faraday.viewer.index import Index
from faraday.viewer.sources import Figures, Source, find_folders


class Missing(Exception):
    """The address names nothing that is there."""


@dataclass
class Subject:
    source: Source
    index: Index
    figures: Figures
    trouble: str | None = None  # that stopped its indexing


class Site:
    def __init__(self, paths: Sequence[Path], task_set: Path | None = None) -> None:
        self._paths, self._task_set = paths, task_set
        self.subjects: dict[str, Subject] = {}
        self.campaigns: dict[str, Campaign] = {}
        self.unreadable: dict[str, str] = {}  # why, by name
        self.look_again()
        if self.unreadable and not (self.subjects or self.campaigns):
            raise FaradayError("\n".join(self.unreadable.values()))

    def look_again(self) -> None:
        """A sweep's runs appear as they start."""
        subjects, self.unreadable = {}, {}
        sources, campaigns = find_folders(self._paths)
        for source in sources:
            try:
                source.check_format()
                subject = self.subjects.get(source.key)
                subjects[source.key] = subject or Subject(
                    source, Index(source), Figures(source, self._task_set)
                )
                subjects[source.key].source = source
            except (FaradayError, OSError) as error:
                self.unreadable[source.name] = str(error)
        self.subjects = subjects
        self.campaigns = {each.key: self.campaigns.get(each.key) or Campaign(each) for each in campaigns}
        for folder in campaigns:
            self.campaigns[folder.key].folder = folder  # its name grows when a namesake appears

    def subject(self, key: str) -> Subject:
        if key not in self.subjects:
            raise Missing("There is no such run.")
        return self.subjects[key]

    def campaign(self, key: str) -> Campaign:
        if key not in self.campaigns:
            raise Missing("There is no such campaign.")
        return self.campaigns[key]

    def refresh(self) -> Iterator[bool]:
        """One pass over everything, in small pieces."""
        with suppress(FaradayError, OSError):  # the first page says so
            self.look_again()
        for subject in list(self.subjects.values()):
            try:
                yield from (True for _ in subject.index.refresh())
                subject.trouble = None
            except (FaradayError, OSError) as error:
                subject.trouble = str(error)
