"""Where the lines and marks of a campaign's chart go: score by cycle and worker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from faraday.store.campaign import LeaderboardEntry
from faraday.viewer.campaign import CandidateStatus, FinishedCycle

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 820, 320, 62, 16, 12, 36
_OUTLIER_SPANS = 3  # a score this many times the search's gain below its start would flatten the rest
_LARGEST = 1e300  # so that no difference overflows


class Mark(NamedTuple):
    x: float
    y: float
    cycle: int
    worker: int
    entry: LeaderboardEntry
    status: CandidateStatus
    is_below: bool  # it's drawn on the lower edge


@dataclass(frozen=True)
class ScoreChart:
    levels: list[tuple[float, str]]
    cycles: list[tuple[float, int]]
    lines: dict[int, str]  # each worker's path
    marks: list[Mark]
    radius: float
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    right: int = _WIDTH - _RIGHT


def score_chart(initial: float, finished: Sequence[FinishedCycle]) -> ScoreChart:
    """Lay out the chart of a campaign's finished cycles, which starts at the `initial` score."""
    last = max([1, *(each.cycle.lease.cycle for each in finished)])
    scores = [_bounded(s.score) for each in finished for s in each.cycle.standings if s.score is not None]
    bests = [_bounded(initial), *(_bounded(each.cycle.best_score) for each in finished)]
    start, top = min(bests), max(bests + scores)
    floor = start - _OUTLIER_SPANS * (top - start) if top > start else -math.inf
    levels = _ticks(min(score for score in bests + scores if score >= floor), top)
    low, high = levels[0], levels[-1]

    def x(cycle: float) -> float:
        return round(_LEFT + cycle / (last + 0.3) * (_WIDTH - _LEFT - _RIGHT), 1)

    def y(score: float) -> float:
        share = (max(_bounded(score), low) - low) / (high - low)
        return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _TOP - _BOTTOM), 1)

    lines: dict[int, str] = {}
    marks = []
    for each in finished:
        number, worker = each.cycle.lease.cycle, each.cycle.lease.worker
        so_far = lines.get(worker, f"M{x(0)} {y(initial)}")
        lines[worker] = f"{so_far}H{x(number)}V{y(each.cycle.best_score)}"
        marks += [
            Mark(x(number), y(entry.score), number, worker, entry, status, entry.score < low)
            for entry, status in each.candidates
            if entry.score is not None
        ]
    digits = max(3, math.ceil(math.log10(max(-low, high) / (levels[1] - low))) + 1)
    return ScoreChart(
        [(y(level), f"{level:.{digits}g}".replace("-", "−", level < 0)) for level in levels],
        [(x(cycle), round(cycle)) for cycle in _ticks(0, last, most=12, least=1) if cycle <= last],
        {worker: f"{path}H{x(last + 0.3)}" for worker, path in sorted(lines.items())},
        sorted(marks, key=lambda mark: ("other", "demoted", "promoted").index(mark.status)),
        radius=4.5 if last <= 60 else 3 if last <= 250 else 2,
    )


def _bounded(score: float) -> float:
    return max(-_LARGEST, min(score, _LARGEST))


def _ticks(low: float, high: float, most: int = 6, least: float = 0) -> list[float]:
    """Two or more round values, from at most `low` to at least `high`."""
    if high - low <= max(1e-12 * abs(high), 1 / _LARGEST):
        room = max(abs(high) / 10, 0.1)
        low, high = low - room, high + room
    rough = (high - low) / most
    power = 10.0 ** math.floor(math.log10(rough))
    gap = max(least, next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough))
    return [n * gap for n in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
