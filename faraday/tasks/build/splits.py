"""Which split a paper goes to."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from faraday.errors import FaradayError
from faraday.records.task import Split

TRAINING_DOMAINS = ("ml", "machine learning", "machine-learning", "machine_learning")
_FEWEST_TO_SHARE = 3  # training papers. With fewer, none can be spared for validation


@dataclass(frozen=True)
class SplitRule:
    by: Literal["domain", "seeded"] = "domain"
    seed: int = 0
    validation: float = 0.1
    test: float = 0.2
    # Whether the domain rule gives `validation` of the training papers to validation. A set that was
    # begun before it did has no such field, and keeps its papers where they are.
    domain_validates: bool = False
    reserved: str | None = None  # a paper that the domain rule has in validation, since no other drew it

    def __post_init__(self) -> None:
        if not (self.validation >= 0 and self.test >= 0 and self.validation + self.test <= 1):
            raise FaradayError(
                f"--validation {self.validation:g} and --test {self.test:g} must be fractions that add up "
                "to at most 1, such as 0.1 and 0.2."
            )

    def split_of(self, paper_id: str, domain: str) -> Split:
        draw = self._draw(paper_id)
        if self.by == "seeded":
            if draw < self.test:
                return "test"
            return "validation" if draw < self.test + self.validation else "train"
        if domain not in TRAINING_DOMAINS:
            return "test"
        is_drawn = draw < self.validation or paper_id == self.reserved
        return "validation" if self._validates and is_drawn else "train"

    def with_a_validation_paper(self, splits: Collection[Split], movable: Collection[str]) -> "SplitRule":
        """If no paper's split is validation, reserve one of the `movable` training papers for it."""
        is_needed = "validation" not in splits and list(splits).count("train") >= _FEWEST_TO_SHARE
        if self._validates and is_needed and movable:
            return replace(self, reserved=min(movable, key=self._draw))
        return self

    @property
    def _validates(self) -> bool:
        return self.by == "domain" and self.domain_validates and self.validation > 0

    def _draw(self, paper_id: str) -> float:
        """Each paper draws alone, so that adding papers moves none."""
        return int.from_bytes(hashlib.sha256(f"{self.seed}:{paper_id}".encode()).digest()[:6]) / 2**48
