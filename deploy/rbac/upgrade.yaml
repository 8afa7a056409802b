# What an upgrade, a rollback or a fleet needs in addition to plan.yaml. See docs/permissions.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: eksflow-upgrade
rules:
  # To check Helm's release records for removed APIs. RBAC cannot limit this to Helm's Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
  # To watch health.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [watch]
  # To cordon and drain the nodes that EKS does not drain: self-managed, AL2 and Fargate ones.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To hold Karpenter's and Auto Mode's drift until the node stage. Not needed with --karpenter free.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, patch]
  # To give a pool the images of nodePools.
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: eksflow-upgrade
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: eksflow-upgrade}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: eksflow-upgrade}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: eksflow-upgrade
  namespace: kube-system
rules:
  # For the health baseline, a fleet's records, and to keep a replaced AL2 group's role in aws-auth.
  # RBAC cannot match name prefixes, so this rule would cover aws-auth in any case.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: eksflow-upgrade
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: eksflow-upgrade}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: eksflow-upgrade}
---
# For --check-job. Bind it with a RoleBinding in each Job's namespace: whoever
# creates a Job can act as any service account there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: eksflow-check-job
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create]
