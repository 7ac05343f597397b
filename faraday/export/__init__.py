"""What leaves a run: a dataset, a merged model, and its mirror on Weights & Biases."""
