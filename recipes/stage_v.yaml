# A revised task set. In the published run, 17% of the captions were mended.
extends: stage_iv
train:
  steps: 24
tasks:
  path: tasks/replica_revised
