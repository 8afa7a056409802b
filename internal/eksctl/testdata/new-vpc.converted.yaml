# Converted from an eksctl file, for a new cluster.
# For a cluster that eksctl has already created, use: eksflow import NAME
#
# Left out:
#   line 19: cloudWatch.clusterLogging.logRetentionInDays: eksflow does not manage the log group, so logs never expire; once the cluster exists, run: aws logs put-retention-policy
#   line 59: nodeGroups[0].iam.withAddonPolicies.autoScaler: AWS has no managed policy for it; put the document that the controller's project publishes in the role's policy, in iam.roles
#
# Changed:
#   line 53: nodeGroups[0]: this self-managed group becomes a managed node group; check that nothing relies on its Auto Scaling group's name or settings
#   line 58: nodeGroups[0].iam: only pods on the host's network can use these nodes' role, since EKS limits their metadata to one hop; give other pods a role in podIdentities
apiVersion: eksflow/v1
kind: Cluster
name: shop
region: us-west-2
version: "1.34"
roleArn: cluster
resourcesVpcConfig:
  subnetIds:
    - private
  endpointPublicAccess: true
  endpointPrivateAccess: true
  publicAccessCidrs:
    - 0.0.0.0/0
kubernetesNetworkConfig:
  serviceIpv4Cidr: 172.20.0.0/16
  ipFamily: ipv4
accessConfig:
  authenticationMode: API_AND_CONFIG_MAP
logging:
  clusterLogging:
    - types:
        - api
        - audit
      enabled: true
upgradePolicy:
  supportType: STANDARD
deletionProtection: false
bootstrapSelfManagedAddons: false
tags:
  team: payments
network:
  cidr: 10.40.0.0/16
  zones:
    - us-west-2a
    - us-west-2b
  nat: perZone
  tags:
    team: payments
iam:
  oidcProvider: true
  roles:
    - name: cluster
      policyArns:
        - arn:aws:iam::aws:policy/AmazonEKSVPCResourceController
    - name: node
      policyArns:
        - arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore
    - name: node-batch
      policyArns:
        - arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy
        - arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore
    - name: billing-invoices
      roleName: shop-invoices
      policyArns:
        - arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess
      policy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource: arn:aws:s3:::invoices/*
      serviceAccounts:
        - billing/invoices
    - name: ci-builder
      policyArns:
        - arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPowerUser
    - name: aws-ebs-csi-driver
      policyArns:
        - arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy
    - name: vpc-cni
      policyArns:
        - arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy
  tags:
    team: payments
podIdentities:
  - namespace: ci
    serviceAccount: builder
    roleArn: ci-builder
nodeGroups:
  - name: web
    nodeRole: node
    subnets:
      - private
    instanceTypes:
      - m7g.large
      - m6g.large
    amiType: AL2023_ARM_64_STANDARD
    capacityType: SPOT
    diskSize: 80
    scalingConfig:
      minSize: 1
      maxSize: 4
      desiredSize: 1
    labels:
      role: web
    updateConfig:
      maxUnavailablePercentage: 50
    nodeRepairConfig:
      enabled: true
    tags:
      team: payments
  - name: batch
    nodeRole: node-batch
    subnets:
      - public/us-west-2b
    instanceTypes:
      - m5.large
    amiType: AL2023_x86_64_STANDARD
    diskSize: 200
    scalingConfig:
      minSize: 1
      maxSize: 1
      desiredSize: 1
    taints:
      - key: batch
        value: "true"
        effect: NO_SCHEDULE
    tags:
      team: payments
fargateProfiles:
  - name: jobs
    podExecutionRoleArn: fargate
    subnets:
      - private
    selectors:
      - namespace: jobs
        labels:
          run: serverless
    tags:
      cost: jobs
addons:
  - name: coredns
    version: latest
    configurationValues: |
      replicaCount: 2
    resolveConflicts: OVERWRITE
  - name: aws-ebs-csi-driver
    podIdentityAssociations:
      - serviceAccount: ebs-csi-controller-sa
        roleArn: aws-ebs-csi-driver
  - name: eks-pod-identity-agent
  - name: vpc-cni
    serviceAccountRoleArn: vpc-cni
  - name: kube-proxy
  - name: metrics-server
manifests:
  - name: service-accounts
    objects:
      - apiVersion: v1
        kind: Namespace
        metadata:
          name: billing
      - apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: invoices
          namespace: billing
          labels:
            tier: backend
          annotations:
            eks.amazonaws.com/role-arn: ${role:billing-invoices}
            owner: finance
      - apiVersion: v1
        kind: Namespace
        metadata:
          name: ci
      - apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: builder
          namespace: ci
