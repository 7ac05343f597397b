"""Samples the policy's turns: token ids in, token ids and their log-probabilities out."""
