"""Fit the weights that tell results plots from other figures, and cross-validate them by paper.

Each folder holds PDFs and a `figures.json`, as for `scripts/bench figures`.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from figures import key
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from faraday.taskgen.figures import find, kinds


def examples(pdf: Path, labels: list[dict[str, Any]]) -> list[tuple[dict[str, float], bool, bool]]:
    """For each labelled figure that is found: its evidence, whether it's in a journal, and whether a plot."""
    is_plot = {key("", f["page"], f["label"]): f["kind"] == "results_plot" for f in labels}
    # A figure's kind is then what would have decided it.
    with mock.patch.object(find, "classify", lambda *seen: (kinds.evidence(*seen[:-1]), seen[-1])):
        found = {key("", f.page, f.label): f.kind for f in find.find_figures(pdf.read_bytes())}
    return [(*found[name], is_plot[name]) for name in sorted(found.keys() & is_plot.keys())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    args = parser.parse_args()
    papers = {
        folder / f"{name}.pdf": labels
        for folder in args.folders
        for name, labels in json.loads((folder / "figures.json").read_text()).items()
    }
    with ProcessPoolExecutor() as pool:
        by_paper = dict(zip(papers, pool.map(examples, papers, papers.values()), strict=True))
    rows = [(pdf, *example) for pdf, own in by_paper.items() for example in own]
    names = DictVectorizer(sparse=False)
    x = names.fit_transform({name: float(value) for name, value in seen.items()} for _, seen, *_ in rows)
    y, groups = np.array([is_plot for *_, is_plot in rows]), [str(pdf) for pdf, *_ in rows]
    model = LogisticRegression(C=0.3, fit_intercept=False, max_iter=2000)
    odds = cross_val_predict(model, x, y, groups=groups, cv=GroupKFold(10), method="decision_function")
    kept = odds > [kinds.least_log_odds(in_journal) for _, _, in_journal, _ in rows]
    for folder in args.folders:
        own = np.array([pdf.parent == folder for pdf, *_ in rows])
        right = (kept & y & own).sum()
        print(f"{folder}: {right} of {(y & own).sum()} plots kept, among {(kept & own).sum()} figures kept")
    if args.write:
        weights = dict(zip(names.feature_names_, model.fit(x, y).coef_[0].tolist(), strict=True))
        rounded = {name: round(weight, 3) for name, weight in weights.items()}
        kinds.WEIGHTS.write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
    print(f"{len(rows)} figures of {len(papers)} papers")


if __name__ == "__main__":
    main()
