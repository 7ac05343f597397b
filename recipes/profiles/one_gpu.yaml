# One GPU of 24 GB or more, which the trainer and vLLM share. `faraday doctor` proposes more for a larger one.
extends: two_gpus
model:
  name: Qwen/Qwen3-1.7B
rollout:
  context_tokens: 16384
  turn_tokens: 4096
  output_chars: 4000
  slots: 5 # as many episodes as the KV cache holds on a 24 GB card
sampler:
  colocate: true
trainer:
  micro_batch_tokens: 16384
launcher:
  gpus: 1
  cpus: 8
  memory: 64G
