# A stronger coder, and twice the time.
extends: stage_ii
train:
  steps: 107
rollout:
  minutes: 60
coder:
  model: gpt-5.5
