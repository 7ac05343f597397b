"""What finished cycles tell later ones. The host writes it, and quotes the agents."""

from collections.abc import Sequence

from faraday.judge.quoting import one_line, quote
from faraday.records.campaign import Cycle, Idea


def memory_text(cycles: Sequence[Cycle]) -> str:
    return "\n\n".join(map(_entry, cycles)) + "\n" if cycles else "There is nothing to remember yet.\n"


def idea_text(idea: Idea) -> str:
    plan = [f"{number}. {step}" for number, step in enumerate(idea.plan, 1)]
    rubrics = [f"- {rubric.model_dump_json(exclude_defaults=True)}" for rubric in idea.rubrics]
    return "\n".join(
        [f"Idea: {idea.title}", f"Hypothesis: {idea.hypothesis}", "Plan:", *plan, "Rubrics:", *rubrics]
    )


def _entry(cycle: Cycle) -> str:
    title = one_line(cycle.idea.title) if cycle.idea else "no idea"
    lines = [f"## Cycle {cycle.lease.cycle}, worker {cycle.lease.worker}: {title}", ""]
    lines += ["Hypothesis:", quote(cycle.idea.hypothesis)] if cycle.idea else []
    for each in cycle.standings:
        score = "no score" if each.score is None else f"{each.score:.10g}"
        lines.append(f"- {each.candidate}: {score}{f', {each.role}' * bool(each.role)}. {each.reason}")
    if cycle.attempt:
        lines.append(f"The attempt {'passed' if cycle.attempt.passed else 'failed'}.")
        lines += [
            f"- Unmet: {one_line(c.what)}: {one_line(c.found)}" for c in cycle.attempt.checks if not c.passed
        ]
    lines.append(f"The worker's best program {'is now' if cycle.changed_best else 'stays'} {cycle.best}.")
    if cycle.conclusion:
        lines += [
            f"Conclusion ({'' if cycle.certified else 'NOT '}certified by the supervisor):",
            quote(cycle.conclusion),
        ]
    return "\n".join(lines)
