apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: shop
  region: us-west-2
  version: 1.34
  tags: {team: payments}
availabilityZones: [us-west-2a, us-west-2b]
upgradePolicy: {supportType: STANDARD}
deletionProtection: false
kubernetesNetworkConfig: {ipFamily: IPv4, serviceIPv4CIDR: 172.20.0.0/16}
vpc:
  cidr: 10.40.0.0/16
  nat: {gateway: HighlyAvailable}
  controlPlaneOnPrivateSubnets: true
  clusterEndpoints: {publicAccess: true, privateAccess: true}
  publicAccessCIDRs: [0.0.0.0/0]
cloudWatch:
  clusterLogging: {enableTypes: [api, audit], logRetentionInDays: 30}
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: invoices, namespace: billing, labels: {tier: backend}, annotations: {owner: finance}}
      roleName: shop-invoices
      attachPolicyARNs: [arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess]
      attachPolicy:
        Version: 2012-10-17
        Statement: [{Effect: Allow, Action: s3:GetObject, Resource: arn:aws:s3:::invoices/*}]
  podIdentityAssociations:
    - namespace: ci
      serviceAccountName: builder
      createServiceAccount: true
      wellKnownPolicies: {imageBuilder: true}
addons:
  - name: coredns
    version: latest
    resolveConflicts: overwrite
    configurationValues: |
      replicaCount: 2
  - {name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}
  - name: eks-pod-identity-agent
managedNodeGroups:
  - name: web
    instanceTypes: [m7g.large, m6g.large]
    spot: true
    minSize: 1
    maxSize: 4
    privateNetworking: true
    labels: {role: web}
    updateConfig: {maxUnavailablePercentage: 50}
    nodeRepairConfig: {enabled: true}
nodeGroups:
  - name: batch
    desiredCapacity: 1
    volumeSize: 200
    availabilityZones: [us-west-2b]
    taints: {batch: "true:NoSchedule"}
    iam:
      withAddonPolicies: {cloudWatch: true, autoScaler: true}
fargateProfiles:
  - name: jobs
    selectors: [{namespace: jobs, labels: {run: serverless}}]
    tags: {cost: jobs}
