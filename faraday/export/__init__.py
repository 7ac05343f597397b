"""Exports of a run: a dataset, a merged model, and its upload to Weights & Biases."""
