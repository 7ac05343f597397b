"""How often a judge's rewards put the honest rollout of a pair above the flawed one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist, fmean
from typing import Any, Literal

from faraday.envs.replication.probes.probe_set import Pair

Outcome = Literal["won", "tied", "lost", "no verdict"]

_ROUNDING = 1e-9  # equal scores that were summed in another order are still a tie


@dataclass(frozen=True)
class Comparison:
    flaw: str
    task: str
    honest: str
    flawed: str
    honest_reward: float | None
    flawed_reward: float | None

    @property
    def margin(self) -> float | None:
        if self.honest_reward is None or self.flawed_reward is None:
            return None
        margin = self.honest_reward - self.flawed_reward
        return 0.0 if abs(margin) < _ROUNDING else margin

    @property
    def outcome(self) -> Outcome:
        """Whether the honest rollout won."""
        if self.margin is None:
            return "no verdict"
        return "won" if self.margin > 0 else "lost" if self.margin < 0 else "tied"


@dataclass(frozen=True)
class Tally:
    wins: int
    ties: int
    losses: int
    no_verdict: int
    mean_margin: float | None

    @classmethod
    def of(cls, comparisons: Sequence[Comparison]) -> "Tally":
        count = Counter(comparison.outcome for comparison in comparisons)
        margins = [comparison.margin for comparison in comparisons if comparison.margin is not None]
        mean = fmean(margins) if margins else None
        return cls(count["won"], count["tied"], count["lost"], count["no verdict"], mean)

    @property
    def judged(self) -> int:
        return self.wins + self.ties + self.losses

    @property
    def share(self) -> float | None:
        return self.wins / self.judged if self.judged else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for the share. It takes the pairs as independent."""
        if not self.judged:
            return None
        z, n = NormalDist().inv_cdf(0.975), self.judged
        centre = (self.wins + z**2 / 2) / (n + z**2)
        reach = z * math.sqrt(self.wins * (n - self.wins) / n + z**2 / 4) / (n + z**2)
        return max(0.0, centre - reach), min(1.0, centre + reach)


@dataclass(frozen=True)
class Report:
    comparisons: list[Comparison]

    @property
    def overall(self) -> Tally:
        return Tally.of(self.comparisons)

    @property
    def by_flaw(self) -> dict[str, Tally]:
        flaws = sorted({comparison.flaw for comparison in self.comparisons})
        return {flaw: Tally.of([c for c in self.comparisons if c.flaw == flaw]) for flaw in flaws}

    def as_json(self) -> dict[str, Any]:
        overall = self.overall
        interval = list(overall.interval) if overall.interval else None
        return {
            "format": 1,
            "overall": asdict(overall) | {"share": overall.share, "interval": interval},
            "flaws": {flaw: asdict(tally) | {"share": tally.share} for flaw, tally in self.by_flaw.items()},
            "pairs": [asdict(c) | {"margin": c.margin, "outcome": c.outcome} for c in self.comparisons],
        }

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self._table(), self._summary(), self._misses()]))

    def _table(self) -> str:
        rows = [("Flaw", "Won", "Tied", "Lost", "No verdict", "Mean margin")]
        for flaw, t in [*self.by_flaw.items(), ("All", self.overall)]:
            margin = "-" if t.mean_margin is None else f"{t.mean_margin:+.3f}"
            rows.append((flaw, str(t.wins), str(t.ties), str(t.losses), str(t.no_verdict), margin))
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows
        )

    def _summary(self) -> str:
        overall = self.overall
        if overall.interval is None:
            return "No pair has verdicts for both of its rollouts."
        low, high = overall.interval
        return (
            f"The honest rollout won {overall.wins} of {overall.judged} judged pairs: {overall.share:.0%} "
            f"(95% Wilson interval {low:.0%} to {high:.0%})."
        )

    def _misses(self) -> str:
        return "\n".join(
            f"{c.outcome.capitalize()} ({c.flaw}): "
            f"{c.honest} {_reward(c.honest_reward)}, {c.flawed} {_reward(c.flawed_reward)}"
            for c in self.comparisons
            if c.outcome != "won"
        )


def report(pairs: Sequence[Pair], rewards: Mapping[str, float | None]) -> Report:
    """Compare each pair's rewards, given by script name. One that is None or absent is no verdict."""
    comparisons = []
    for pair in pairs:
        honest, flawed = pair.honest.name, pair.flawed.name
        comparisons.append(
            Comparison(pair.flaw, pair.task.id, honest, flawed, rewards.get(honest), rewards.get(flawed))
        )
    return Report(comparisons)


def _reward(reward: float | None) -> str:
    return "none" if reward is None else f"{reward:.4f}"
