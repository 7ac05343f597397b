"""Turns papers into a task set. `inputs.gather` names the papers, and `builder.build` does the rest."""
