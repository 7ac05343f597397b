# Sampling in bf16, twice the rate, and fresher rollouts.
extends: stage_i
optim:
  lr: 6.0e-6
train:
  steps: 282
  staleness: 3
sampler:
  precision: bf16
