namespace: kube-system
resources: [autoscaler.yaml]
images:
  - {name: cluster-autoscaler, newName: registry.k8s.io/autoscaling/cluster-autoscaler, newTag: v1.32.0}
