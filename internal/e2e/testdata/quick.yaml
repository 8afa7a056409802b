# Operations end as soon as their real work does. Tests that need one to last hold it with a fault.
seed: 1
behavior:
  controlPlane: 1s
  nodeGroup: 300ms
  addon: 200ms
  config: 200ms
  fargate: 200ms
  statusLag: 500ms
  drainTimeout: 90s
