"""A vision model's second look at the figures that a paper's structure gave."""

from faraday.taskgen.vision.builder import ClientFactory, open_builder
from faraday.taskgen.vision.refinement import refine

__all__ = ["ClientFactory", "open_builder", "refine"]
