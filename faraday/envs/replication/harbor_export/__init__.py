"""Replication tasks in Harbor's format. `export.py` writes them, and `verifier.py` runs inside them."""
