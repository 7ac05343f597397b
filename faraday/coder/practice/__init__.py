"""The practice coder: rules, not a model. `inside/` holds the programs that it puts in a sandbox."""
