# Three judge samples, whose turn weights share out each rollout's advantage.
extends: stage_iii
advantage:
  credit: turn
train:
  steps: 145
judge:
  samples: 3
