# The cluster that `make demo` upgrades.
clusters:
  - name: shop
    version: "1.32"
    nodeGroups:
      - {name: system, size: 2}
      - {name: web, size: 3}
    addons:
      - name: vpc-cni
      - name: kube-proxy
      - name: coredns
    manifests: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: storefront, namespace: default}
      spec:
        replicas: 3
        selector: {matchLabels: {app: storefront}}
        template:
          metadata: {labels: {app: storefront}}
          spec:
            nodeSelector: {eks.amazonaws.com/nodegroup: web}
            containers: [{name: web, image: "nginx:1.29"}]
      ---
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: storefront, namespace: default}
      spec:
        minAvailable: 2
        selector: {matchLabels: {app: storefront}}
