"""Runs the trainer's CUDA branch with no GPU, on tensors that have shapes and no data."""
