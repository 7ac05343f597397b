"""Cut two figures from published papers, and train on them with the README's command.

Give the folder that holds the two PDFs. Settings after it override the laptop profile's.
"""

import argparse
import sys
from pathlib import Path

from faraday import cli

FIGURES = {
    # Reich, Myers, Obeng, Milstone and Perl, PLoS ONE 2012, doi:10.1371/journal.pone.0035564
    "reich12-power.pdf": {
        "--page": "5",
        "--bbox": "56,58,380,371",
        "--year": "2012",
        "--experiment": "crossover_power",
        "--caption": "Figure 1: Simulated power of a crossover trial against its number of clusters, "
        "with steady and falling baseline rates.",
    },
    # Niss and Tewari, UAI 2020, https://proceedings.mlr.press/v124/niss20a.html
    "niss20-ucb.pdf": {
        "--page": "7",
        "--bbox": "329,236,517,371",
        "--year": "2020",
        "--experiment": "contaminated_bandit",
        "--caption": "Figure 1b: Cumulative regret of trimmed-mean UCB, Tsallis-INF and EXP3 "
        "when 5% of rewards are corrupted.",
    },
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papers", type=Path, help=f"a folder with {' and '.join(FIGURES)}")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-papers"))
    args = parser.parse_intermixed_args()
    tasks = args.out / "tasks"
    for name, options in FIGURES.items():
        flags = [word for option in options.items() for word in option]
        if failed := cli.main(
            ["tasks", "add", str(args.papers / name), *flags, "--out", str(tasks), "--replace"]
        ):
            return failed
    where = [f"tasks.path={tasks}", f"run.dir={args.out / 'run'}"]
    return cli.main(["train", "recipe=stage_iv", "profile=laptop", *where, *args.settings])


if __name__ == "__main__":
    sys.exit(main())
