# A cluster for one pull request, which is torn down after 8 hours. In CI:
#   eksflow apply -f preview.yaml --name pr-123 --yes
apiVersion: eksflow/v1
kind: Cluster
name: preview
region: us-west-2
ttl: 8h
network: {}
iam:
  roles:
    - name: web
      policyArns: [arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess]
      serviceAccounts: [shop/web]
accessEntries:
  # Whoever runs the eksflow command.
  - principalArn: caller
    accessPolicies:
      - policyArn: arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
        accessScope: {type: cluster}
nodeGroups:
  - name: main
    capacityType: SPOT
    instanceTypes: [t3.medium, t3a.medium]
    scalingConfig: {minSize: 2, maxSize: 2}
addons: [{name: vpc-cni}, {name: kube-proxy}, {name: coredns}]
manifests:
  - name: shop
    namespace: shop
    objects:
      - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
      - apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: web
          annotations:
            eks.amazonaws.com/role-arn: ${role:web}
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: web}
        data:
          host: ${cluster:name}.preview.example.com
          region: ${cluster:region}
          vpc: ${cluster:vpcId}
