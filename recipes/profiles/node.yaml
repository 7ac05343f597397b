# One machine with 8 GPUs of 80 GB or more, and no MIG: 4 for the trainer, 2 for the sampler, 2 for sandboxes.
# The recipe's own model, context, coder and judge, with a fifth of its batch.
model:
  device: cuda
train:
  tasks_per_step: 2
  batch_minutes: 600
rollout:
  slots: 16 # as many episodes as the replica's KV cache holds
eval:
  rollouts: 1 # with so few slots, eight would take two days
sampler:
  name: vllm
  tensor_parallel: 2
trainer:
  micro_batch_tokens: 131072
  recompute: true
  tensor_parallel: 4
sandbox:
  name: docker
  gpu: shared
  per_gpu: 8
  cpus: 2
  internet: true
launcher:
  gpus: 8
