"""Compare the finder's boxes with those that pdffigures2's authors published.

The annotations are evaluation/datasets/*/annotations.json in https://github.com/allenai/pdffigures2.
Name each PDF after its id there. Papers that the folder lacks are left out, and so are tables.
"""

import argparse
import json
import sys
from pathlib import Path

from faraday.taskgen.box import Box
from faraday.taskgen.figures import find_figures

LEAST_OVERLAP = 0.8  # intersection over union


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papers", type=Path, help="a folder of PDFs")
    parser.add_argument("annotations", type=Path)
    args = parser.parse_args()
    papers = right = wanted = given = 0
    for name, paper in sorted(json.loads(args.annotations.read_text()).items()):
        if not (pdf := args.papers / f"{name}.pdf").is_file():
            continue
        figures = [f for f in find_figures(pdf.read_bytes()) if f.page in paper["pages_annotated"]]
        boxes = {(figure.page, figure.label.split()[-1]): figure.box for figure in figures}
        published = [figure for figure in paper["figures"] if figure["figure_type"] == "Figure"]
        papers, wanted, given = papers + 1, wanted + len(published), given + len(figures)
        for figure in published:
            true = Box(*(72 / figure["dpi"] * edge for edge in figure["region_bb"]))
            box = boxes.get((figure["page"], figure["name"]), Box(0, 0, 0, 0))
            overlap = (box & true).area / (box.area + true.area - (box & true).area)
            right += overlap >= LEAST_OVERLAP
            if overlap < LEAST_OVERLAP:
                print(f"{name}, page {figure['page']}, figure {figure['name']}: overlap {overlap:.2f}")
    if not (wanted and given):
        sys.exit(f"No annotated figure was found in {args.papers}. Name each PDF after its id.")
    print(
        f"{papers} papers: precision {right / given:.1%} of {given}, recall {right / wanted:.1%} of {wanted}"
    )


if __name__ == "__main__":
    main()
