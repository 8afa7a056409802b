apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: ledger, region: eu-west-1, version: 1.30}
vpc:
  id: vpc-0a1
  securityGroup: sg-0c1
  subnets:
    public:
      eu-west-1a: {id: subnet-0a}
      eu-west-1b: {id: subnet-0b}
    private:
      apps-one: {id: subnet-1a, az: eu-west-1a}
      apps-two: {id: subnet-1b, az: eu-west-1b, cidr: 10.0.8.0/22}
secretsEncryption: {keyARN: arn:aws:kms:eu-west-1:012345678901:key/ledger}
iam:
  serviceRoleARN: arn:aws:iam::012345678901:role/ledger-cluster
  fargatePodExecutionRoleARN: arn:aws:iam::012345678901:role/ledger-fargate
  podIdentityAssociations:
    - namespace: audit
      serviceAccountName: exporter
      roleARN: arn:aws:iam::012345678901:role/exporter
      targetRoleARN: arn:aws:iam::210987654321:role/archive
accessConfig:
  authenticationMode: API_AND_CONFIG_MAP
  bootstrapClusterCreatorAdminPermissions: true
  accessEntries:
    - principalARN: arn:aws:iam::012345678901:role/auditor
      type: STANDARD
      kubernetesUsername: auditor
      kubernetesGroups: [auditors]
      accessPolicies:
        - policyARN: arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy
          accessScope: {type: namespace, namespaces: [audit]}
iamIdentityMappings:
  - {arn: arn:aws:iam::012345678901:role/oncall, username: oncall, groups: [operators], noDuplicateARNs: true}
  - {arn: arn:aws:iam::012345678901:user/deployer, username: deployer}
addonsConfig: {disableDefaultAddons: true}
addons:
  - {name: vpc-cni, version: 1.19.2-eksbuild.1, tags: {owner: network}}
  - name: eks-pod-identity-agent
managedNodeGroups:
  - name: apps
    amiFamily: Bottlerocket
    instanceType: c6i.xlarge
    privateNetworking: true
    availabilityZones: [eu-west-1a]
    ssh: {allow: true, publicKeyName: operators, sourceSecurityGroupIds: [sg-0b1]}
    taints: [{key: apps, value: only, effect: NoExecute}]
    iam: {instanceRoleARN: arn:aws:iam::012345678901:role/ledger-node}
  - name: hardened
    instanceTypes: [m6i.large]
    launchTemplate: {id: lt-0d1, version: 4}
    subnets: [apps-two, subnet-1c]
    iam: {instanceRoleARN: arn:aws:iam::012345678901:role/ledger-node}
fargateProfiles:
  - {name: reports, selectors: [{namespace: reports}]}
