"""What a reader must know before trusting a comparison."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from faraday.analysis.audit import Audit, Finding
from faraday.analysis.candidates import Candidate
from faraday.analysis.intervals import TIE

NAMED = 5  # slices in one sentence


def caveats(candidates: Sequence[Candidate], result: Audit) -> list[str]:
    """The notes to show beside this audit."""
    baseline, *others = candidates
    found = [*_splits(candidates), *_protocols(candidates)]
    about = defaultdict[str, list[str]](list)  # a note that fits several candidates is given once
    for candidate in candidates:
        for note in dict.fromkeys(_own(candidate)):
            about[note].append(candidate.name)
    for candidate, finding in zip(others, result.findings, strict=True):
        for note in (*_pairing(candidate, baseline), *_slices(finding, result.margin, baseline.cluster_name)):
            about[note].append(candidate.name)
    found += (f"{', '.join(names)}: {note}" for note, names in about.items())
    if any(not 0 <= score <= 1 for candidate in candidates for score in candidate.scores.means.values()):
        found.append(
            f"Some scores lie outside 0 to 1. Higher is taken as better, and the margin of {result.margin:g} "
            "is in their units."
        )
    return found


def effect_of_missing(candidate: Candidate) -> str:
    """How the rollouts without a verdict enter the score, and how far they could move it."""
    if not (missing := candidate.missing):
        return ""
    treated = "They are left out, not scored zero."
    if missing.broke_judge:
        treated = f"The {missing.broke_judge:,} that broke the judge scored 0, and any other is left out."
    return f"{treated} With them, the score is: {missing.cases}."


def _splits(candidates: Sequence[Candidate]) -> Iterator[str]:
    splits = {split for candidate in candidates for split in candidate.splits}
    if "test" in splits:
        yield "This is the test split. It must not be used to choose a checkpoint: use the validation split."
    if len(splits) > 1:
        yield f"The evaluations are of different splits: {', '.join(sorted(splits))}."


def _protocols(candidates: Sequence[Candidate]) -> Iterator[str]:
    protocols = [(c.name, evaluation.protocol) for c in candidates for evaluation in c.evaluations]
    for key in sorted({key for _, protocol in protocols for key in protocol}):
        users = dict[str, list[str]]()
        for name, protocol in protocols:
            value = json.dumps(protocol[key], sort_keys=True) if key in protocol else "not set"
            users.setdefault(value, []).append(name)
        if len(users) > 1:
            each = "; ".join(
                f"{value} for {', '.join(dict.fromkeys(names))}" for value, names in users.items()
            )
            yield f"The protocols differ in {key}: {each}."
    if len({e.shipped_prompts.task for candidate in candidates for e in candidate.evaluations}) > 1:
        yield "The task prompts that come with Faraday differ between these evaluations."


def _own(candidate: Candidate) -> Iterator[str]:
    for evaluation in candidate.evaluations:
        yield from evaluation.notes
    agents = [evaluation.agent for evaluation in candidate.evaluations]
    if len({(agent.kind, agent.step) for agent in agents}) > 1:
        yield "Its evaluations are pooled as seeds, yet are of different steps or kinds of agent."
    seeds = [agent.seed for agent in agents if agent.seed is not None]
    if len(set(seeds)) < len(seeds):
        yield "Its evaluations are pooled as seeds, yet some have the same seed. Name unlike runs apart."
    if missing := candidate.rollouts_without_verdict:
        lost = f"{missing} of {missing + candidate.rollouts} rollouts"
        if tasks := candidate.tasks_without_verdict:
            lost += f", and none at all for {tasks} of {len(candidate.scores.origins)} tasks"
        yield f"No verdict for {lost}. {effect_of_missing(candidate)}".rstrip()


def _pairing(candidate: Candidate, baseline: Candidate) -> Iterator[str]:
    own, base = candidate.scores, baseline.scores
    paired, either = len(own.shared_with(base)), own.means.keys() | base.means.keys()
    if changed := sum(t in base.origins and base.origins[t] != origin for t, origin in own.origins.items()):
        yield f"Task content differs from the baseline's in {changed} of {len(own.origins)} tasks."
    if 0 < paired < len(either):
        yield f"Only {paired} of {len(either)} scored tasks are the same as the baseline's, and are paired."
    if lone := [str(p) for p, s in candidate.slices.items() if s.means and p not in baseline.slices]:
        yield f"Not audited, since the baseline has no score there: {_some(lone)}."


def _slices(finding: Finding, margin: float, cluster_name: str) -> Iterator[str]:
    unchanged = {
        str(e.slice): e.difference for e in finding.effects if e.change == "unchanged" and e.difference
    }
    if doubtful := [
        name for name, gap in unchanged.items() if gap.value < -margin - TIE and gap.beyond_noise
    ]:
        yield f"Beyond noise only without the correction for many slices: the drop in {_some(doubtful)}."
    if exact := [str(effect.slice) for effect in finding.effects if effect.basis == "none"]:
        yield f"One score has no measurable noise, so the margin alone judges {_some(exact)}."
    if narrow := [str(effect.slice) for effect in finding.effects if effect.basis in ("tasks", "rollouts")]:
        unit = " or ".join(dict.fromkeys([cluster_name, "task"]))
        yield f"The noise was measured within one {unit}, and may be understated, for {_some(narrow)}."


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
