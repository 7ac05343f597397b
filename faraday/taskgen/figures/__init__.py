"""Finds a paper's numbered figures from the PDF's own structure, with no model."""

from faraday.taskgen.figures.find import find_figures, scanned_pages

__all__ = ["find_figures", "scanned_pages"]
