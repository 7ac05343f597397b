"""The three trainers that `scripts/bench trainer` compares, and the work that they are given."""
