# Converted from an eksctl file, for a new cluster.
# For a cluster that eksctl has already created, use: eksflow import NAME
#
# Left out:
#   line 5: vpc.id: eksctl checks it against the subnets, and eksflow goes by their IDs alone; there is nothing to do
#   line 13: vpc.subnets.private.apps-two.az: eksctl checks it against the subnets, and eksflow goes by their IDs alone; there is nothing to do
#   line 13: vpc.subnets.private.apps-two.cidr: eksctl checks it against the subnets, and eksflow goes by their IDs alone; there is nothing to do
#
# Changed:
#   line 42: managedNodeGroups[0].disableIMDSv1: eksctl turns IMDSv1 off by default, but these nodes may accept it, since eksflow creates no launch templates; set it in one of your own, and name that in the group's launchTemplate
apiVersion: eksflow/v1
kind: Cluster
name: ledger
region: eu-west-1
version: "1.30"
roleArn: arn:aws:iam::012345678901:role/ledger-cluster
resourcesVpcConfig:
  subnetIds:
    - subnet-0a
    - subnet-0b
    - subnet-1a
    - subnet-1b
  securityGroupIds:
    - sg-0c1
  endpointPublicAccess: true
  endpointPrivateAccess: false
accessConfig:
  authenticationMode: API_AND_CONFIG_MAP
  bootstrapClusterCreatorAdminPermissions: true
encryptionConfig:
  - resources:
      - secrets
    provider:
      keyArn: arn:aws:kms:eu-west-1:012345678901:key/ledger
bootstrapSelfManagedAddons: false
accessEntries:
  - principalArn: arn:aws:iam::012345678901:role/auditor
    type: STANDARD
    username: auditor
    kubernetesGroups:
      - auditors
    accessPolicies:
      - policyArn: arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy
        accessScope:
          type: namespace
          namespaces:
            - audit
awsAuth:
  mapRoles:
    - rolearn: arn:aws:iam::012345678901:role/oncall
      username: oncall
      groups:
        - operators
  mapUsers:
    - userarn: arn:aws:iam::012345678901:user/deployer
      username: deployer
podIdentities:
  - namespace: audit
    serviceAccount: exporter
    roleArn: arn:aws:iam::012345678901:role/exporter
    targetRoleArn: arn:aws:iam::210987654321:role/archive
nodeGroups:
  - name: apps
    nodeRole: arn:aws:iam::012345678901:role/ledger-node
    subnets:
      - subnet-1a
    instanceTypes:
      - c6i.xlarge
    amiType: BOTTLEROCKET_x86_64
    diskSize: 80
    remoteAccess:
      ec2SshKey: operators
      sourceSecurityGroups:
        - sg-0b1
    scalingConfig:
      minSize: 2
      maxSize: 2
      desiredSize: 2
    taints:
      - key: apps
        value: only
        effect: NO_EXECUTE
  - name: hardened
    nodeRole: arn:aws:iam::012345678901:role/ledger-node
    subnets:
      - subnet-1b
      - subnet-1c
    instanceTypes:
      - m6i.large
    scalingConfig:
      minSize: 2
      maxSize: 2
      desiredSize: 2
    launchTemplate:
      id: lt-0d1
      version: "4"
fargateProfiles:
  - name: reports
    podExecutionRoleArn: arn:aws:iam::012345678901:role/ledger-fargate
    subnets:
      - subnet-1a
      - subnet-1b
    selectors:
      - namespace: reports
addons:
  - name: vpc-cni
    version: v1.19.2-eksbuild.1
    tags:
      owner: network
  - name: eks-pod-identity-agent
