"""A report's plots, as PDF and SVG. Each draws on a figure and returns its caption, or None."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from faraday.analysis.candidates import TaskScores
from faraday.analysis.intervals import TIE, Estimate, mean, wins
from faraday.analysis.plotting import COLOURS, WIDTH, figure_bytes, styled
from faraday.analysis.report.contents import (
    SLICE_KINDS,
    Contents,
    count,
    is_timed,
    mean_at,
    outcomes,
    percent,
    short,
    slice_label,
)

_MARKERS = "osD^vPX<"
_DASHES = ((), (4, 1.5), (6, 1.5, 1, 1.5), (1, 1.5), (9, 1.5), (2, 1), (4, 1, 1, 1, 1, 1), (1, 3))

Builder = Callable[[Figure, Contents], str | None]  # draws and gives the caption, or has nothing to show

MAX_AGENTS = 40
MAX_SLICES = 16
INSTANTS = 61
LEGEND_CHARACTERS = 100  # in a row


class Plot(NamedTuple):
    caption: str
    pdf: bytes
    svg: bytes


def draw(build: Builder, contents: Contents) -> Plot | None:
    if not contents.scored:
        return None
    with styled():
        figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
        if not (caption := build(figure, contents)):
            return None
        pdf = figure_bytes(figure, "pdf", metadata={"CreationDate": None})
        figure.set_layout_engine(None)  # it is laid out now, and that is most of the work
        svg = figure_bytes(figure, "svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Plot(caption, pdf, svg)


def marks(contents: Contents, name: str) -> dict[str, Any]:
    """An agent's colour and marker, which are the same in every plot."""
    if (i := _place(contents, name)) is None:
        return {"color": "#aaaaaa", "marker": "o"}
    return {"color": COLOURS[i], "marker": _MARKERS[i]}


def stroke(contents: Contents, name: str) -> dict[str, Any]:
    i = _place(contents, name) or 0
    return {"color": COLOURS[i], "dashes": _DASHES[i]}


def _place(contents: Contents, name: str) -> int | None:
    return next((i for i, candidate in enumerate(contents.shown) if candidate.name == name), None)


def _scores(figure: Figure, contents: Contents) -> str | None:
    if sum(candidate.seeds for candidate in contents.candidates) == 1:
        return None
    axes, rows = _intervals(figure, contents, contents.means)
    seeded = [
        candidate for candidate in contents.candidates if candidate.seeds > 1 and candidate.name in rows
    ]
    for candidate in seeded:
        each = [mean(TaskScores([seed], candidate.scores.origins)) for seed in candidate.scores.seeds]
        values = [score.value for score in each if score]
        colour = marks(contents, candidate.name)["color"]
        axes.plot(values, [rows.index(candidate.name) + 0.26] * len(values), "|", color=colour, markersize=6)
    axes.set_xlabel("Mean score")
    return "Mean score with its 95% interval." + (" The ticks below are single seeds." if seeded else "")


def _differences(figure: Figure, contents: Contents) -> str | None:
    gaps = {finding.name: finding.difference for finding in contents.audit.findings}
    if not any(gaps.values()):
        return None
    axes, _ = _intervals(figure, contents, gaps)
    axes.axvline(0, color="black", linewidth=0.8, zorder=1)
    axes.set_xlabel(f"Score minus that of {contents.labels[contents.audit.baseline]}")
    return "Paired difference from the baseline with its 95% interval. One that crosses zero is within noise."


def _wins(figure: Figure, contents: Contents) -> str | None:
    agents = contents.shown
    if len(agents) < 3:  # the table of differences says it all
        return None
    shares = [[None if a is b else wins(a.scores, b.scores).share for b in agents] for a in agents]
    labels = [contents.labels[agent.name] for agent in agents]
    figure.set_size_inches(WIDTH, 0.8 + 0.3 * len(agents) + 0.04 * max(map(len, labels)))
    axes = figure.subplots()
    axes.pcolormesh(np.array(shares, dtype=float), cmap="PuOr", vmin=-0.25, vmax=1.25, edgecolors="white")
    for y, row in enumerate(shares):
        for x, share in enumerate(row):
            if x != y:
                ink = "white" if share is not None and share > 0.92 else "black"
                axes.text(x + 0.5, y + 0.5, percent(share), ha="center", va="center", color=ink)
    middles = np.arange(len(agents)) + 0.5
    axes.set_xticks(middles, labels, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(middles, labels)
    axes.set(xlabel="Opponent", ylabel="Winner", ylim=(len(agents), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return "Share of tasks on which the row's agent scores above the column's. A tie is not a win."


def _thresholds(figure: Figure, contents: Contents) -> str | None:
    if not contents.bounded:
        return None
    best = max(score for candidate in contents.shown for score in candidate.scores.means.values())
    end = next((end for end in (0.9, 0.95, 0.99) if best < end), 0.999)  # 1 is infinitely far
    axes, lines = figure.subplots(), dict[str, Artist]()
    for candidate in contents.shown:
        if scores := candidate.scores.means.values():
            steps = sorted({0, end, *(score for score in scores if score < end)})
            shares = (len(scores) - np.searchsorted(sorted(scores), np.array(steps) - TIE)) / len(scores)
            style = stroke(contents, candidate.name)
            (lines[candidate.name],) = axes.step(list(map(_nines, steps)), shares, where="pre", **style)
    ticks = [0, *([0.2, 0.4, 0.6] if end < 0.99 else []), 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999]
    axes.set_xticks(list(map(_nines, ticks)), [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, _nines(end)), ylim=(-0.02, 1.02))
    axes.set(xlabel="Threshold σ, spaced as −log₁₀(1 − σ)", ylabel="Tasks scoring σ or more")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    _legend(figure, contents, lines)
    return "Share of scored tasks at or above each threshold. The axis stretches the scores near 1."


def _by_slice(kind: str, figure: Figure, contents: Contents) -> str | None:
    scored = [part for part in contents.slices(kind) if contents.slice_size(part)]
    largest = sorted(scored, key=contents.slice_size, reverse=True)[:MAX_SLICES]
    if len(parts := [part for part in scored if part in largest]) < 2:
        return None
    figure.set_size_inches(WIDTH, 0.7 + len(parts) * max(0.26, 0.1 + 0.055 * len(contents.shown)))
    axes = figure.subplots()
    points = _side_by_side(axes, contents, {y: contents.slice_means(p) for y, p in enumerate(parts)}, "x")
    if parts[0].is_score:
        names = [part.value.replace("_", " ") for part in parts]
    else:
        names = [f"{short(slice_label(part))} ({contents.slice_size(part)})" for part in parts]
    for y in range(1, len(parts), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.set_yticks(range(len(parts)), names)
    axes.set(xlabel="Mean score", ylim=(len(parts) - 0.5, -0.5))
    axes.set_ylabel(kind.capitalize() + " (tasks)" * (not parts[0].is_score))
    axes.grid(axis="x")
    _legend(figure, contents, points)
    cut = f" These are the {MAX_SLICES} largest of {len(scored)}." if len(scored) > MAX_SLICES else ""
    return f"Mean score by {SLICE_KINDS.get(kind, kind)} ± standard error over tasks.{cut}"


def _by_year(figure: Figure, contents: Contents) -> str | None:
    years = {year: means for year, means in contents.year_means().items() if any(means)}
    if len(years) < 2:
        return None
    axes = figure.subplots()
    points = _side_by_side(axes, contents, years, "y")
    axes.set(xlabel="Year of the paper", ylabel="Mean score")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.grid(axis="y")
    _legend(figure, contents, points)
    return "Mean score by the paper's year ± standard error over tasks. A year of one task has no bar."


def _by_era(figure: Figure, contents: Contents) -> str | None:
    """The plot by era, if the plot by year is absent or too crowded to compare agents in."""
    crowded = len(contents.shown) > 1 and len(contents.year_means()) > MAX_SLICES
    return _by_slice("era", figure, contents) if crowded or not contents.evaluations else None


def _by_time(figure: Figure, contents: Contents) -> str | None:
    rollouts = [rollout for candidate in contents.shown for rollout in outcomes(candidate)]
    timed = list(filter(is_timed, rollouts))
    if not (commits := [moment.seconds for rollout in timed for moment in rollout.timeline or ()]):
        return None
    end = max(1, *commits, *(rollout.seconds or 0 for rollout in timed))
    unit, seconds = ("minutes", 60) if end > 300 else ("seconds", 1)
    instants = np.linspace(0, end, INSTANTS)
    axes, lines = figure.subplots(), dict[str, Artist]()
    for candidate in contents.shown:
        if any(means := [mean_at(candidate, instant) for instant in instants]):
            values, errors = np.array(list(map(_point, means))).T
            style, x = stroke(contents, candidate.name), instants / seconds
            (lines[candidate.name],) = axes.plot(x, values, **style)
            axes.fill_between(x, values - errors, values + errors, color=style["color"], alpha=0.15, lw=0)
    axes.set(xlabel=f"Time into the episode ({unit})", ylabel="Mean score of the latest commit")
    axes.set(xlim=(0, end / seconds), ylim=(0, None))
    axes.grid()
    _legend(figure, contents, lines)
    return (
        f"The judge's score against time ± standard error over tasks, from {len(timed):,} of "
        f"{count(len(rollouts), 'rollout')}. Each scored commit is carried forward, also past the episode's "
        "end. Before the first, or with no commit, a rollout counts as 0."
    )


def _intervals(
    figure: Figure, contents: Contents, estimates: Mapping[str, Estimate | None]
) -> tuple[Axes, list[str]]:
    """Draw a row with an interval for each agent. Returns the axes and the rows' names."""
    shown = {candidate.name for candidate in contents.shown}
    rows = [name for name in estimates if len(estimates) <= MAX_AGENTS or name in shown]
    figure.set_size_inches(WIDTH, 0.75 + 0.3 * len(rows))
    axes = figure.subplots()
    for y, name in enumerate(rows):
        if estimate := estimates[name]:
            style = marks(contents, name)
            axes.plot(estimate.interval or [], [y, y] if estimate.interval else [], color=style["color"])
            axes.plot(estimate.value, y, markersize=6, **style)
        else:
            axes.text(0.01, y, "no score", transform=axes.get_yaxis_transform(), va="center", style="italic")
    axes.set_yticks(range(len(rows)), [contents.labels[name] for name in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x")
    return axes, rows


def _side_by_side(
    axes: Axes, contents: Contents, groups: Mapping[int, Sequence[Estimate | None]], score_axis: str
) -> dict[str, Artist]:
    """Draw a point and an error bar for each agent, at each group's position."""
    points = dict[str, Artist]()
    size = 4.5 if len(groups) * len(contents.shown) <= 80 else 3
    for i, candidate in enumerate(contents.shown):
        places = np.array(list(groups)) + 0.75 * ((i + 0.5) / len(contents.shown) - 0.5)
        values, errors = np.array([_point(means[i]) for means in groups.values()]).T
        # One line with gaps, since errorbar() would write a path for each bar into the page.
        bars = np.column_stack([values - errors, values + errors, values * math.nan]).ravel()
        order, style = 1 if score_axis == "x" else -1, marks(contents, candidate.name)
        axes.plot(*(bars, places.repeat(3))[::order], color=style["color"], linewidth=size / 5)
        (drawn,) = axes.plot(*(values, places)[::order], linestyle="", markersize=size, **style)
        if candidate.scores.means:
            points[candidate.name] = drawn
    return points


def _legend(figure: Figure, contents: Contents, artists: Mapping[str, Artist]) -> None:
    if len(contents.candidates) == 1:
        return
    labels = [contents.labels[name] for name in artists]
    rows = math.ceil(len(labels) / (LEGEND_CHARACTERS // (max(map(len, labels)) + 9)))
    columns = math.ceil(len(labels) / rows)
    figure.set_figheight(figure.get_figheight() + 0.18 * rows)
    legend = figure.legend(artists.values(), ["-"] * len(labels), loc="outside upper center", ncols=columns)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given above, one that starts with _ would be dropped by matplotlib 3.9


def _point(estimate: Estimate | None) -> tuple[float, float]:
    return (estimate.value, estimate.standard_error or 0) if estimate else (math.nan, math.nan)


def _nines(threshold: float) -> float:
    return -math.log10(1 - threshold)


PLOTS: dict[str, Builder] = {
    "scores": _scores,
    "differences": _differences,
    "wins": _wins,
    "thresholds": _thresholds,
    **{f"by_{kind}": partial(_by_slice, kind) for kind in SLICE_KINDS},
    "by_year": _by_year,
    "by_era": _by_era,
    "by_time": _by_time,
}
