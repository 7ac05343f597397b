"""Commands that play or judge rollouts and train nothing: evaluating, rescoring, replicating and probing."""
