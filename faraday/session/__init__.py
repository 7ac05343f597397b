"""The training loop and the warm start. `loop.py` is the method; the rest serves it."""
