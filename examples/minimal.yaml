# The smallest cluster that can run pods. Reuse it for short-lived clusters with: eksflow apply -f minimal.yaml --name pr-123
apiVersion: eksflow/v1
kind: Cluster
name: minimal
region: us-west-2
version: "1.34"
roleArn: arn:aws:iam::123456789012:role/eks-cluster
resourcesVpcConfig:
  subnetIds: [subnet-0a1b2c3d, subnet-4e5f6a7b]
nodeGroups:
  - name: main
    nodeRole: arn:aws:iam::123456789012:role/eks-node
    scalingConfig: {minSize: 1, maxSize: 3}
