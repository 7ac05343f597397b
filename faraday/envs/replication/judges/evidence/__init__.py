"""The evidence judge: measurements, not a model. It scores practice tasks."""
