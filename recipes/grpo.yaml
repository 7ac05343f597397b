# Plain GRPO, for an environment of your own. It's the recipe when `env=` is given without one.
# With no profile it takes one GPU of 40 GB or more, which the sampler and the trainer share.
model:
  name: Qwen/Qwen3-1.7B
lora:
  rank: 32
  alpha: 32
optim:
  lr: 2.0e-5
advantage:
  credit: uniform
train:
  steps: 100
  tasks_per_step: 16
  group_size: 8
  staleness: 1
rollout:
  context_tokens: 8192
  turn_tokens: 2048
  slots: 256
sampler:
  cache_tokens: 131072
trainer:
  micro_batch_tokens: 8192
  recompute: true
judge:
  samples: 1
eval:
  rollouts: 2
