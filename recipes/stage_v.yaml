# A revised task set. In the published run, 17% of the captions were fixed.
extends: stage_iv
train:
  steps: 24
tasks:
  path: tasks/replica_revised
