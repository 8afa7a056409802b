# EKS Auto Mode runs the nodes, the storage and the load balancers.
apiVersion: eksflow/v1
kind: Cluster
name: auto
region: us-west-2
version: "1.34"
roleArn: arn:aws:iam::123456789012:role/eks-auto-cluster
resourcesVpcConfig:
  subnetIds: [subnet-0a1b2c3d, subnet-4e5f6a7b]
accessConfig: {authenticationMode: API}
computeConfig:
  enabled: true
  nodePools: [general-purpose, system]
  nodeRoleArn: arn:aws:iam::123456789012:role/eks-auto-node
releases:
  - {name: web, namespace: shop, chart: shop/charts/web}
