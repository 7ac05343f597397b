# No GPU and no key. It proves the machinery, and does not produce a scientist.
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  device: cpu
lora:
  rank: 16
  alpha: 16
optim:
  lr: 1.0e-3
train:
  steps: 16
  tasks_per_step: 4
  group_size: 8
  batch_minutes: 30
rollout:
  minutes: 10
  context_tokens: 1024
  turn_tokens: 32
  slots: 64 # a decode step costs nearly as much for a few episodes as for many
sampler:
  name: in_process
  precision: auto
  cache_tokens: 11264
trainer:
  precision: auto
  micro_batch_tokens: 1024
  recompute: false
judge:
  minutes: 5
sandbox:
  memory_mb: 1024
  processes: 64
  file_mb: 64
  disk_mb: 256
  files: 20000
  archive_mb: 8
launcher:
  time: "1:00:00"
  cpus: 2
  memory: 8G
sweep:
  parallel: 2
with_replication:
  optim:
    lr: 4.0e-4
  train:
    tasks_per_step: 2
    group_size: 4
  tasks:
    path: builtin:practice
  rollout:
    prompt: short
    context_tokens: 352 # room for one retry; with more, a policy that repeats itself can triple the run's time
    turn_tokens: 128
    output_chars: 300
    slots: 32
  coder:
    name: practice
    model: null
  judge:
    name: evidence
    model: null
  warm_start:
    steps: 32
