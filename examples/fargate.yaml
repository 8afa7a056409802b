# A Fargate-only cluster. eksflow moves CoreDNS onto Fargate automatically.
apiVersion: eksflow/v1
kind: Cluster
name: serverless
region: us-west-2
version: "1.34"
roleArn: arn:aws:iam::123456789012:role/eks-cluster
resourcesVpcConfig:
  subnetIds: [subnet-0a1b2c3d, subnet-4e5f6a7b]

x-profile: &profile
  podExecutionRoleArn: arn:aws:iam::123456789012:role/eks-fargate

fargateProfiles:
  - {<<: *profile, name: system, selectors: [{namespace: kube-system}]}
  - {<<: *profile, name: shop, selectors: [{namespace: shop}]}
  - {<<: *profile, name: jobs, selectors: [{namespace: "batch-*", labels: {runs-on: fargate}}]}

patches:
  - name: dns-owner
    target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
    apply: {metadata: {annotations: {owner: platform}}}
    restore: {metadata: {annotations: {owner: null}}}

releases:
  - {name: web, namespace: shop, chart: shop/charts/web}
