"""The plot of a run's curves."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faraday.analysis.plotting import figure_bytes
from faraday.store.evaluation import MeanScore
from faraday.store.files import write_atomically
from faraday.store.judge_history import read_judges
from faraday.store.run_folder import RunFolder, score_series

_PANELS = {
    "Reward": {"reward/mean": "this step", "reward/carry_forward": "carry-forward"},
    "Scores by name": {},
    "Entropy (nats a token)": {"policy/entropy": ""},
    "KL to the base model": {"policy/kl": ""},
    "Sampler–trainer divergence": {"sampler/js_divergence": ""},
    "Share of tokens": {"loss/clip_fraction": "clipped", "icepop/masked_fraction": "masked"},
}


def plot_curves(run: RunFolder) -> None:
    """Draw the run's metrics and held-out scores into curves.png."""
    history = run.metrics()
    figure = Figure(figsize=(13, 7), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True).flatten()
    for axes, (title, series) in zip(panels, _PANELS.items(), strict=True):
        for key, label in (series or score_series(history)).items():
            if steps := [step for step in history if key in step]:
                axes.plot([step["step"] for step in steps], [step[key] for step in steps], ".-", label=label)
        if not axes.lines:
            note = "Not measured" if series else "The reward is the only score"
            axes.text(0.5, 0.5, note, ha="center", transform=axes.transAxes)
        axes.set_title(title, loc="left")
        axes.grid(alpha=0.3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _plot_scores(panels[0], run.held_out(), "held out", "D", "k")
    _plot_scores(panels[0], _validation_scores(run, len(history)), "validation", "s--", "C2")
    changes = [version.step + 0.5 for version in read_judges(run.path)[1:] if version.step]
    for axes in panels[:2]:
        if changes:
            axes.vlines(changes, 0, 1, colors="C3", linestyles=":", label="the judge changed")
        axes.set_ylim(-0.02, 1.02)
    for axes in panels:
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
    figure.supxlabel("Step")
    write_atomically(run.curves, figure_bytes(figure, "png", dpi=100))


def _plot_scores(axes: Axes, scores: Mapping[int, MeanScore], label: str, style: str, colour: str) -> None:
    """Draw each score with its standard error, and a wide bar from its worst to its best case."""
    if not scores:
        return
    means, errors = zip(*((s.mean, s.standard_error or 0) for s in scores.values()), strict=True)
    axes.errorbar(list(scores), means, errors, fmt=style, color=colour, label=label)
    if missing := {step: score.missing for step, score in scores.items() if score.missing}:
        worst, best = zip(*((m.worst, m.best) for m in missing.values()), strict=True)
        count = sum(m.count for m in missing.values())
        label = f"{label}: worst to best case, {count:,} without a verdict"
        axes.vlines(list(missing), worst, best, colors=colour, linewidth=7, alpha=0.25, label=label)


def _validation_scores(run: RunFolder, steps: int) -> dict[int, MeanScore]:
    folders = {step: run.evaluation("validation", step) for step in range(steps + 1)}
    return {
        step: s for step, folder in folders.items() if folder.results.exists() and (s := folder.read().score)
    }
