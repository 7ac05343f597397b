"""Judges, and the ensemble of samples that turns their verdicts into a reward."""
