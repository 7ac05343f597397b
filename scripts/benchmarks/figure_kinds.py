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

LEANING = 0.3  # added to the log-odds, since a review finds a wrong task sooner than a missing one


def examples(pdf: Path, labels: list[dict[str, Any]]) -> list[tuple[dict[str, float], bool]]:
    """The evidence for each labelled figure that is found, and whether it is a results plot."""
    is_plot = {key("", f["page"], f["label"]): f["kind"] == "results_plot" for f in labels}
    with mock.patch.object(find, "classify", kinds.evidence):  # a figure's kind is then its evidence
        found = {key("", f.page, f.label): f.kind for f in find.find_figures(pdf.read_bytes())}
    return [(found[name], is_plot[name]) for name in sorted(found.keys() & is_plot.keys())]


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
    rows = [(pdf, seen, is_plot) for pdf, own in by_paper.items() for seen, is_plot in own]
    names = DictVectorizer(sparse=False)
    x = names.fit_transform({name: float(value) for name, value in seen.items()} for _, seen, _ in rows)
    y, groups = np.array([is_plot for *_, is_plot in rows]), [str(pdf) for pdf, *_ in rows]
    model = LogisticRegression(C=0.3, fit_intercept=False, max_iter=2000)
    kept = (
        cross_val_predict(model, x, y, groups=groups, cv=GroupKFold(10), method="decision_function")
        > -LEANING
    )
    for folder in args.folders:
        own = np.array([pdf.parent == folder for pdf, *_ in rows])
        right = (kept & y & own).sum()
        print(f"{folder}: {right} of {(y & own).sum()} plots kept, among {(kept & own).sum()} figures kept")
    if args.write:
        weights = dict(zip(names.feature_names_, model.fit(x, y).coef_[0].tolist(), strict=True))
        weights["always"] += LEANING
        rounded = {name: round(weight, 3) for name, weight in weights.items()}
        kinds.WEIGHTS.write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
    print(f"{len(rows)} figures of {len(papers)} papers")


if __name__ == "__main__":
    main()
