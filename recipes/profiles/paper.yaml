# The published scale: the recipe's own model, coder and judge, on ten machines of 8 H200s.
# The trainer takes 8 of them, the sampler 20, and the sandboxes 46, each cut into 7 MIG slices.
model:
  device: cuda
rollout:
  slots: 320
sampler:
  name: vllm
trainer:
  micro_batch_tokens: 131072
  recompute: true
launcher:
  nodes: 10
  gpus: 8
with_vllm:
  trainer:
    tensor_parallel: 2
    context_parallel: 4
    keep_attention: true
    keep_layers: 4
  sampler:
    replicas: 10 # for their KV cache: every episode in flight must stay in it between turns
    tensor_parallel: 2
  sandbox:
    name: containerd
    gpu: mig
    cpus: 2
    internet: true
