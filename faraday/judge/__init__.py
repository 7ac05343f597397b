"""Judges, and the panel of samples that turns their verdicts into a reward."""
