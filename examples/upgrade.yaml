# eksflow upgrade shop --to 1.36 -f upgrade.yaml --dry-run
# The same fields work as a fleet's upgrade block. See docs/hops.md.
apiVersion: eksflow/v1
kind: Upgrade
soak: 30m
maxSurge: 25%

releases:
  - name: karpenter
    namespace: kube-system
    chart: oci://registry.example.com/karpenter/karpenter
    crds: update
    versions: {"1.33": 1.6.3, "1.34": 1.6.3, "1.35": 1.9.0, "1.36": 1.13.0}
  - name: metrics-agent
    namespace: monitoring
    repo: https://charts.example.com
    chart: metrics-agent
    when: afterControlPlane
    versions: {"1.33": 4.2.0, "1.34": 4.3.1, "1.35": 4.3.1, "1.36": 5.0.0}

hooks:
  - name: backup
    when: beforeControlPlane
    job:
      apiVersion: batch/v1
      kind: Job
      metadata: {namespace: ops}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - {name: backup, image: registry.example.com/backup:1.0, args: ["--tag", "before-$(EKSFLOW_HOP)"]}
  # Argo CD owns cert-manager: merge its new version, and the run goes on once that has rolled out.
  - name: cert-manager
    when: beforeControlPlane
    versions: ["1.35"]
    timeout: 4h
    waitFor:
      apiVersion: apps/v1
      kind: Deployment
      namespace: cert-manager
      name: cert-manager
      field: .metadata.labels.app\.kubernetes\.io/version
      value: v1.20.0
  - name: change-log
    when: afterNodes
    url: https://changes.example.com/eks
    token: ${ssm:/eksflow/change-log-token}

healthChecks:
  - name: critical-alerts
    prometheus:
      url: https://prometheus.example.com
      query: ALERTS{alertstate="firing", severity="critical"}
