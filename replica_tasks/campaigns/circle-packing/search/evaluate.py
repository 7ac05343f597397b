"""Checks a packing in floating point, and sums its radii."""

import argparse
import importlib.util
import json
from pathlib import Path

import numpy as np

CIRCLES = 26


def measure(program):
    centres, radii = (np.asarray(part, dtype=float) for part in program.pack(CIRCLES))
    if centres.shape != (CIRCLES, 2) or radii.shape != (CIRCLES,):
        raise ValueError(f"The shapes are {centres.shape} and {radii.shape}.")
    if not (np.isfinite(centres).all() and (radii > 0).all()):
        raise ValueError("Centres must be finite, and radii positive.")
    if (radii > np.minimum(centres, 1 - centres).min(axis=1)).any():
        raise ValueError("A circle crosses the edge.")
    i, j = np.triu_indices(CIRCLES, 1)
    if (overlap := (radii[i] + radii[j] - np.linalg.norm(centres[i] - centres[j], axis=1)).max()) > 0:
        raise ValueError(f"Two circles overlap by {overlap:.3g}.")
    return {"combined_score": radii.sum(), "smallest_radius": radii.min(), "largest_radius": radii.max()}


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
