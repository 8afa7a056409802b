# A production cluster. It reads one secret: shop/database, a JSON object with a password.
apiVersion: eksflow/v1
kind: Cluster
name: shop
region: us-west-2
account: "123456789012"
version: "1.32"
roleArn: arn:aws:iam::123456789012:role/shop-cluster
resourcesVpcConfig:
  subnetIds: [subnet-0a1b2c3d, subnet-4e5f6a7b]
  endpointPrivateAccess: true
bootstrapSelfManagedAddons: false
logging:
  clusterLogging:
    - {types: [api, audit, authenticator], enabled: true}
encryptionConfig:
  - provider: {keyArn: "arn:aws:kms:us-west-2:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"}
upgradePolicy: {supportType: EXTENDED}
tags: {team: shop, environment: production}

accessEntries:
  - principalArn: arn:aws:iam::123456789012:role/shop-developer
    accessPolicies:
      - policyArn: arn:aws:eks::aws:cluster-access-policy/AmazonEKSEditPolicy
        accessScope: {type: namespace, namespaces: [shop]}
awsAuth:
  mapRoles:
    - {rolearn: "arn:aws:iam::123456789012:role/legacy-ci", username: ci, groups: [deployers]}
podIdentities:
  - {namespace: kube-system, serviceAccount: cluster-autoscaler, roleArn: "arn:aws:iam::123456789012:role/shop-autoscaler"}

nodeGroups:
  - name: system
    nodeRole: arn:aws:iam::123456789012:role/shop-node
    instanceTypes: [m7i.large]
    scalingConfig: {minSize: 2, maxSize: 2}
  - name: web
    nodeRole: arn:aws:iam::123456789012:role/shop-node
    instanceTypes: [m7i.large, m6i.large]
    capacityType: SPOT
    scalingConfig: {minSize: 1, maxSize: 6, desiredSize: 2}
    labels: {tier: web}
    taints: [{key: spot, value: "true", effect: PREFER_NO_SCHEDULE}]

addons:
  - name: vpc-cni
    configurationValues: {env: {ENABLE_PREFIX_DELEGATION: "true"}}
  - name: kube-proxy
  - name: eks-pod-identity-agent
  - name: coredns
  - name: aws-ebs-csi-driver

manifests:
  - {name: base, path: k8s/base}
  # Its image is tied to the Kubernetes version. Raise both together, and it is updated after the upgrade.
  - {name: autoscaler, path: k8s/autoscaler}

patches:
  - name: dns-priority
    target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
    apply: {metadata: {labels: {pager: platform}}}
    restore: {metadata: {labels: {pager: null}}}

releases:
  - name: web
    namespace: shop
    chart: ./charts/web
    valuesFiles: [values.yaml]
    values: {replicas: 3}
    dependsOn: [base]
