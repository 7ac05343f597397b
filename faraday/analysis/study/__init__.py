"""How far a judge can be trusted, from the verdicts that a run has stored."""
