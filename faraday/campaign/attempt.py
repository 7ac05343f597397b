"""The first gate: whether an attempt did what its idea promised. What can't be checked fails."""

import regex

from faraday.records.campaign import Attempt, Check, Idea, Result, Rubric
from faraday.records.episode import Ending

MAX_RUBRICS = 32
_PATTERN_CHARS, _PATTERN_SECONDS = 300, 2
_HUGE_REPEAT = regex.compile(r"\{\s*\d{3}")  # compiling spells the repeats out


def judge_attempt(
    idea: Idea, ending: Ending, candidate: str | None, source: str = "", result: Result | None = None
) -> Attempt:
    checks = [Check(what="The agent ended by itself", passed=ending == Ending.FINISHED, found=ending)]
    if result is None:
        checks.append(Check(what="It names a candidate", passed=False, found="none"))
        return Attempt(candidate=None, checks=checks)
    checks += [
        Check(what="The evaluator exits 0", passed=result.exit_code == 0, found=str(result.exit_code)),
        Check(what="The candidate is valid", passed=not result.fault, found=result.fault or "correct"),
        Check(what="The idea has rubrics", passed=bool(idea.rubrics), found=str(len(idea.rubrics))),
        *(_check(rubric, source, result) for rubric in idea.rubrics),
    ]
    return Attempt(candidate=candidate, checks=checks)


def _check(rubric: Rubric, source: str, result: Result) -> Check:
    low, high = rubric.at_least, rubric.at_most
    bounds = [f"{sign} {bound:.10g}" for sign, bound in (("≥", low), ("≤", high)) if bound is not None]
    if rubric.metric is not None and bounds and rubric.pattern is None:
        rule = f"{rubric.metric} {' and '.join(bounds)}"
        if (value := result.numbers.get(rubric.metric)) is None:
            passed, found = False, "can't be checked: there is no such metric"
        else:
            passed, found = (low is None or value >= low) and (high is None or value <= high), f"{value:.10g}"
    elif rubric.pattern and rubric.metric is None and not bounds:
        rule = f"the source {'lacks' if rubric.absent else 'has'} /{rubric.pattern}/"
        passed, found = _search(rubric, source)
    else:
        rule, passed = "unclear", False
        found = "can't be checked: it needs either a metric with a bound, or a pattern"
    return Check(
        what=f"{rubric.description} ({rule})" if rubric.description else rule, passed=passed, found=found
    )


def _search(rubric: Rubric, source: str) -> tuple[bool, str]:
    assert rubric.pattern
    try:
        if len(rubric.pattern) > _PATTERN_CHARS or _HUGE_REPEAT.search(rubric.pattern):
            raise ValueError("the pattern is too large")
        match = regex.search(rubric.pattern, source, regex.MULTILINE, timeout=_PATTERN_SECONDS)
    except (regex.error, ValueError, TimeoutError) as error:
        return False, f"can't be checked: {error}"
    line = source.count("\n", 0, match.start()) + 1 if match else None
    return bool(match) != rubric.absent, f"in line {line}" if match else "nowhere"
