# Shortened: a working autoscaler also needs its RBAC rules.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cluster-autoscaler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler}
spec:
  selector: {matchLabels: {app: cluster-autoscaler}}
  template:
    metadata: {labels: {app: cluster-autoscaler}}
    spec:
      serviceAccountName: cluster-autoscaler
      containers:
        - {name: autoscaler, image: cluster-autoscaler, args: [--cloud-provider=aws]}
