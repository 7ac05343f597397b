"""Sweeps, and the SLURM jobs that run them."""
