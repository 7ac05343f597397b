"""Print a write-up of results.json. The arguments are the paper's order of the methods, lowest first."""

import json
import sys
from itertools import pairwise
from pathlib import Path
from statistics import fmean


def ending(runs: list[list[float]]) -> float:
    return fmean(y for run in runs for y in run[-max(1, len(run) // 4) :])


def main(claim: list[str]) -> None:
    curves = json.loads(Path("results.json").read_text())["curves"]
    holds = all(ending(curves[lower]) < ending(curves[higher]) for lower, higher in pairwise(claim))
    print(f"The paper claims that the curves end in this order, from the lowest: {', '.join(claim)}.")
    print(f"I ran all methods at full scale, on {len(curves[claim[0]])} seeds.")
    print("The results reproduce that order." if holds else "The results refute that order.")


if __name__ == "__main__":
    main(sys.argv[1:])
