# Operations end as soon as their real work does. Tests that need one to last hold it with a fault.
seed: 1
reuseApiServers: true
behavior:
  controlPlane: 1s
  nodeGroup: 300ms
  addon: 200ms
  config: 200ms
  fargate: 200ms
  natGateway: 1s
  rolePropagation: 1s
  statusLag: 500ms
  drainTimeout: 90s
# The roles that the tests' cluster files name.
existing:
  roles: [admin, alice, argo, bob, ci, cluster, cni, dev, fargate, legacy, node, one, other, ours, pod, shared,
    team/workers, theirs, two, web, default-eks-node-group-20260101]
