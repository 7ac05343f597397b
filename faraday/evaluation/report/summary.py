"""One evaluation in brief: for the terminal, and for the `summary` of results.json."""

from typing import Any

from faraday.evaluation.caveats import effect_of_missing
from faraday.evaluation.comparison import comparison_json
from faraday.evaluation.report.conclusion import standing
from faraday.evaluation.report.contents import Contents, causes, cost, endings
from faraday.evaluation.report.wording import ABSENT, count, dollars, interval, plain, with_error


def summary_text(contents: Contents) -> str:
    (candidate,) = contents.candidates
    estimates = {"score": contents.means[candidate.name]} | {
        f"  {part.value.replace('_', ' ')}": contents.slice_means(part)[0]
        for part in contents.slices("dimension")
    }
    rows = [
        ("", "mean ± s.e.", "95% interval"),
        *((name, with_error(estimate), interval(estimate)) for name, estimate in estimates.items()),
    ]
    ended = ", ".join(f"{n} {ending.replace('_', ' ')}" for ending, n in endings(candidate).most_common())
    tasks, held_out, verdicts = standing(contents)
    if candidate.rollouts_without_verdict:
        verdicts += f" {effect_of_missing(candidate)}"
    if lost := candidate.tasks_without_verdict:
        verdicts += f" That leaves {count(lost, 'task')} without a score."
    return "\n".join(
        [
            f"{plain(candidate.name)}: {tasks} {held_out}",
            "",
            *(f"{name:<27}{score:>13}{ends:>18}" for name, score, ends in rows),
            "",
            verdicts,
            *(f"  {number} × {cause}" for cause, number in causes(candidate, most=3)),
            f"Episodes: {ended or ABSENT}. Cost: {dollars(cost(candidate))}.",
            *(f"Note: {note}" for note in contents.notes),
        ]
    )


def summary_json(contents: Contents) -> dict[str, Any]:
    (candidate,) = contents.candidates
    slices: dict[str, dict[str, float | None]] = {"dimension": {}, "topic": {}, "era": {}}
    for feature, means in slices.items():
        for part in contents.slices(feature):
            (score,) = contents.slice_means(part)
            means[part.value] = score.value if score else None
    return {
        **comparison_json([candidate], contents.audit)["candidates"][candidate.name],
        **{f"by_{feature}": means for feature, means in slices.items()},
        "by_task": {task: candidate.scores.means.get(task) for task in candidate.scores.origins},
        "endings": endings(candidate),
    }
