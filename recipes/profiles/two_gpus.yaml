# Two GPUs of 40 GB or more, one for the trainer and one for the sampler, and a few dollars a step.
# Sandboxes have no GPU and need no image, so the tasks must be small: these are the practice set.
model:
  name: Qwen/Qwen3-4B
  device: cuda
lora:
  rank: 32
  alpha: 32
train:
  tasks_per_step: 2
tasks:
  path: builtin:practice
rollout:
  minutes: 10
  context_tokens: 32768
  turn_tokens: 8192
  output_chars: 8000
  slots: 10 # as many episodes as the KV cache of a 40 GB card holds
sampler:
  name: vllm
trainer:
  micro_batch_tokens: 32768
  recompute: true
coder:
  name: codex
  model: gpt-5.4-mini
  output_tokens: 40000
judge:
  name: single
  model: gpt-5.4-mini
  minutes: 5
  evidence_chars: 80000
sandbox:
  name: bubblewrap
  gpu: none
  memory_mb: 4096
launcher:
  gpus: 2
  cpus: 16
  memory: 128G
