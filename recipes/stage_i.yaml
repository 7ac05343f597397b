# The first published stage. Each later stage lists only what it changes.
model:
  name: Qwen/Qwen3.6-27B
lora:
  rank: 128
  alpha: 128
optim:
  lr: 3.0e-6
advantage:
  scale: loo_std
  credit: uniform
loss:
  clip_low: 0.15
  clip_high: 0.35
  icepop: [0.3, 4.0]
  kl_coef: 3.0e-3
train:
  steps: 100
  tasks_per_step: 10
  group_size: 8
  staleness: 4
tasks:
  path: tasks/replica
rollout:
  minutes: 30
  context_tokens: 131072
  turn_tokens: 16384
sampler:
  precision: fp8
trainer:
  precision: bf16
coder:
  name: codex
  model: gpt-5.4-mini
judge:
  name: rubric
  model: gpt-5.5
  samples: 1
  minutes: 10
