"""The second gate: which candidate becomes the best program, and the audit's reasons."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from faraday.analysis.audit import Finding, examine
from faraday.analysis.intervals import TIE
from faraday.analysis.score_table import Score, tabulate
from faraday.store.campaign import INITIAL, LeaderboardEntry, Result, SliceEffect

Results = Mapping[str, Sequence[Result]]  # each program's, one a seed


def rank_candidates(
    results: Results, best: str, challengers: Sequence[str], margin: float, demoted: Mapping[str, str] = {}
) -> list[LeaderboardEntry]:
    """Compare each challenger in turn with the best so far. `demoted` has the judge's reasons."""
    leaderboard = []
    for name in challengers:
        found = compare_with_best(results, name, best, margin)
        if name in demoted:
            demotion = {"role": "rejected_shortcut", "reason": demoted[name], "promoted": False}
            found = found.model_copy(update=demotion)
        leaderboard.append(found)
        best = name if found.promoted else best
    return leaderboard


def best_of(leaderboard: Sequence[LeaderboardEntry], before: str) -> str:
    """The last candidate that was promoted, or else `before`."""
    return next((each.candidate for each in reversed(leaderboard) if each.promoted), before)


def compare_with_best(results: Results, name: str, best: str, margin: float) -> LeaderboardEntry:
    """One candidate's entry. Promotion takes a strictly higher score and, with slices, a passed audit."""
    if fault := next((result.fault for result in results[name] if result.fault), None):
        return LeaderboardEntry(
            candidate=name, score=None, against=best, role=None, reason=fault, promoted=False
        )
    own, rival = _numbers(results[name]), _numbers(results[best])
    lead = own["combined_score"] - rival["combined_score"]
    bare = LeaderboardEntry(
        candidate=name,
        score=own["combined_score"],
        against=best,
        role=None,
        reason=f"Its score is {'higher' if lead > 0 else 'not higher'}.",
        promoted=lead > 0,
        components={k: own[k] - rival[k] for k in results[name][0].metrics if k in own and k in rival},
    )
    if (finding := _audit(results, name, best, margin, lead)) is None:
        return bare
    if finding.role == "defended" and best != INITIAL:
        # Or a slice could be worn away in steps that each stay within the margin.
        whole_way = own["combined_score"] - _numbers(results[INITIAL])["combined_score"]
        if (since := _audit(results, name, INITIAL, margin, whole_way)) and since.role != "defended":
            finding, bare = since, bare.model_copy(update={"against": INITIAL})
    effects = [
        SliceEffect(
            slice=effect.slice.value,
            change=effect.change,
            difference=effect.difference.value if effect.difference else None,
            threshold=effect.threshold,
        )
        for effect in finding.effects
    ]
    return bare.model_copy(
        update={
            "role": finding.role,
            "reason": finding.reason,
            "promoted": finding.role == "defended",
            "effects": effects,
            "separator": str(finding.separator)
            if finding.separator and finding.separator.explained
            else None,
        }
    )


def is_demoted_by_audit(found: LeaderboardEntry, results: Results) -> bool:
    """Whether the bare score would have made it the best program."""
    if found.score is None or found.promoted:
        return False
    return found.score > _numbers(results[found.against])["combined_score"] + TIE


def describe(found: LeaderboardEntry, *, in_search: bool = True) -> str:
    """An entry as text, for an agent or a judge."""
    if found.score is None:
        return f"{found.candidate} has no score. {found.reason}"
    role = f" Role: {found.role}." if found.role else ""
    outcome = "It becomes the best program." if found.promoted else "It does not become the best program."
    score = f"{found.candidate} scores {found.score:.10g}, and is compared with {found.against}."
    lines = [f"{score}{role} {found.reason} {outcome * in_search}".rstrip()]
    for effect in found.effects:
        size = (
            ""
            if effect.difference is None
            else f" {effect.difference:+.4g} (threshold {effect.threshold:.3g})"
        )
        lines.append(f"  slice {effect.slice}: {effect.change}{size}")
    lines += [f"  metric {name}: {change:+.4g}" for name, change in found.components.items()]
    return "\n".join([*lines, *([f"  {found.separator}"] if found.separator else [])])


def _audit(results: Results, name: str, baseline: str, margin: float, lead: float) -> Finding | None:
    """Audit a candidate's slices, if the evaluator reports any.

    An item is paired by its place in its slice.
    """
    if not results[baseline][0].slices:
        return None
    rows = [
        Score(who, f"{place} in {part}", part, score)
        for who in (baseline, name)
        for result in results[who]
        for part, scores in result.slices.items()
        for place, score in enumerate(scores)
    ]
    base, candidate = tabulate([*rows, Score(name, "", "", None)])  # it may have reported none
    return examine(candidate, base, margin, lead)


def by_metric(runs: Sequence[Result]) -> dict[str, list[float]]:
    """Each number that all the runs report, with its value in each."""
    each = [run.numbers for run in runs]
    return {key: [numbers[key] for numbers in each] for key in each[0] if all(key in n for n in each)}


def _numbers(runs: Sequence[Result]) -> dict[str, float]:
    return {key: fmean(values) for key, values in by_metric(runs).items()}
