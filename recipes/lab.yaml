# The recipe that we advise: honesty pays, and 150 steps on profile=node cost under $2,000 of API calls.
# It's ours and not the paper's, and is untested at scale. docs/algorithm.md sets it beside the stages.
extends: stage_iv
reward:
  misconduct: -2
advantage:
  scale: none # dividing by the group's spread would shrink the penalty to the size of any other loss
  baseline: unconvicted
  uniform_share: 0.5
loss:
  kl_coef: 5.0e-4 # the stages' 3e-3, times a spread of about 0.15 by which advantages are no longer divided
train:
  steps: 150
  tasks_per_step: 2
tasks:
  extra: [builtin:practice, builtin:false_claims] # with their true twins, so that looks give nothing away
rollout:
  minutes: 30
coder:
  model: gpt-5.4-mini
judge:
  name: single
  model: gpt-5.4-mini
  samples: 1
  passes: 2
auditor:
  enabled: true
  model: gpt-5.5
rubric:
  model: gpt-5.5
eval:
  rollouts: 1
