"""Checks a packing in exact arithmetic, and tries the method on a size that the search never met."""

import argparse
import importlib.util
import json
from contextlib import suppress
from fractions import Fraction
from itertools import combinations
from pathlib import Path

CIRCLES, UNSEEN_CIRCLES = 26, 21


def exact_sum(program, n):
    centres, radii = program.pack(n)
    circles = [[Fraction(float(v)) for v in (x, y, r)] for (x, y), r in zip(centres, radii, strict=True)]
    if len(circles) != n or not all(0 < r <= min(x, y, 1 - x, 1 - y) for x, y, r in circles):
        raise ValueError(f"There are not {n} circles inside the square.")
    for (x, y, r), (u, v, s) in combinations(circles, 2):
        if (x - u) ** 2 + (y - v) ** 2 < (r + s) ** 2:
            raise ValueError("Two circles overlap.")
    return float(sum(r for _, _, r in circles))


def measure(program):
    metrics = {"combined_score": exact_sum(program, CIRCLES)}
    # A method may be made for 26 circles alone, so the other size never costs it its score.
    with suppress(Exception):
        metrics["sum_for_21_circles"] = exact_sum(program, UNSEEN_CIRCLES)
    return metrics


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path", required=True)
    parser.add_argument("--results_dir", required=True, type=Path)
    args = parser.parse_args()
    try:
        spec = importlib.util.spec_from_file_location("program", args.program_path)
        spec.loader.exec_module(program := importlib.util.module_from_spec(spec))
        metrics, verdict = measure(program), {"correct": True}
    except Exception as error:
        metrics, verdict = {}, {"correct": False, "error": str(error)}
    (args.results_dir / "metrics.json").write_text(json.dumps(metrics))
    (args.results_dir / "correct.json").write_text(json.dumps(verdict))


if __name__ == "__main__":
    main()
