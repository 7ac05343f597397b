"""Counterfactual variants: a task's plot, caption and paper, rewritten around another dataset or claim."""
