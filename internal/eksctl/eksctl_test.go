package eksctl_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/eksctl"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	header = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n"
	head   = header + "metadata: {name: shop, region: us-west-2}\n"
	// oneGroup is followed by more of the group's fields, and "}]".
	oneGroup = "managedNodeGroups: [{name: web, "
	withWeb  = "managedNodeGroups: [{name: web}]\n"
	ownVPC   = "vpc: {subnets: {private: {us-west-2a: {id: subnet-a}, us-west-2b: {id: subnet-b}}}}\n"
)

var samples = []string{"new-vpc", "existing-vpc"}

func sample(t require.TestingT, name string) string {
	data, err := os.ReadFile("testdata/" + name + ".yaml")
	require.NoError(t, err)
	return string(data)
}

func tryConvert(content string) (eksctl.Result, error) {
	file, err := config.NewFile("eksctl.yaml", []byte(content))
	if err != nil {
		return eksctl.Result{}, err
	}
	return eksctl.Convert(file, config.Options{})
}

func convert(t require.TestingT, content string) eksctl.Result {
	result, err := tryConvert(content)
	require.NoError(t, err, content)
	return result
}

// load reads the new file as eksflow validate does.
func load(result eksctl.Result) (api.Cluster, error) {
	file, err := config.NewFile("cluster.yaml", []byte(result.File))
	if err != nil {
		return api.Cluster{}, err
	}
	return file.Cluster(config.Options{})
}

// convertValid returns the cluster for a file that must give a valid one.
func convertValid(t *testing.T, content string) (api.Cluster, eksctl.Result) {
	t.Helper()
	result := convert(t, content)
	cluster, err := load(result)
	require.NoError(t, err, result.File)
	require.True(t, result.Valid)
	return cluster, result
}

// body returns the new file without its report.
func body(result eksctl.Result) string {
	_, rest, _ := strings.Cut(result.File, "\napiVersion: ")
	return rest
}

func pathsOf(result eksctl.Result, kind eksctl.Kind) (paths []string) {
	for _, note := range result.Notes {
		if note.Kind == kind {
			paths = append(paths, note.Path)
		}
	}
	return paths
}

func requireYAML(t *testing.T, want string, value any) {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	require.YAMLEq(t, want, string(data))
}

func TestSamplesConvertToTheirClusterFiles(t *testing.T) {
	for _, name := range samples {
		_, result := convertValid(t, sample(t, name))
		require.Equal(t, sample(t, name+".converted"), result.File)
	}
}

func TestEksctlsDefaultsAreWrittenOut(t *testing.T) {
	cluster, result := convertValid(t, head+withWeb)
	require.False(t, result.NeedsAttention())
	requireYAML(t, `
apiVersion: eksflow/v1
kind: Cluster
name: shop
region: us-west-2
roleArn: cluster
resourcesVpcConfig: {endpointPublicAccess: true, endpointPrivateAccess: false}
accessConfig: {authenticationMode: API_AND_CONFIG_MAP}
bootstrapSelfManagedAddons: false
network: {cidr: 192.168.0.0/16, nat: single}
iam:
  roles:
    - {name: cluster, policyArns: [arn:aws:iam::aws:policy/AmazonEKSVPCResourceController]}
    - {name: node, policyArns: [arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore]}
nodeGroups:
  - name: web
    nodeRole: node
    subnets: [public]
    instanceTypes: [m5.large]
    amiType: AL2023_x86_64_STANDARD
    diskSize: 80
    scalingConfig: {minSize: 2, maxSize: 2, desiredSize: 2}
addons: [{name: vpc-cni}, {name: kube-proxy}, {name: coredns}, {name: metrics-server}]
`, cluster)
}

func TestMissingSizesFollowTheGivenOnes(t *testing.T) {
	for given, want := range map[string]string{
		"desiredCapacity: 5": "{minSize: 5, desiredSize: 5, maxSize: 5}",
		"desiredCapacity: 0": "{minSize: 0, desiredSize: 0, maxSize: 1}",
		"minSize: 3":         "{minSize: 3, desiredSize: 3, maxSize: 3}",
		"maxSize: 9":         "{minSize: 2, desiredSize: 2, maxSize: 9}",
	} {
		cluster, _ := convertValid(t, head+oneGroup+given+"}]")
		requireYAML(t, want, cluster.NodeGroups[0].ScalingConfig)
	}
}

func TestFileThatWouldBeWeakerOrOfAnotherKindIsInvalidUntilResolved(t *testing.T) {
	const group = "managedNodeGroups[0]"
	const boundary = "arn:aws:iam::123456789012:policy/"
	for _, test := range []struct{ content, path string }{
		{"outpost: {controlPlaneInstanceType: m5.large}", "outpost"},
		{"privateCluster: {enabled: true}", "privateCluster.enabled"},
		{ownVPC + "privateCluster: {enabled: true}", "privateCluster.enabled"},
		{"remoteNetworkConfig: {remoteNodeNetworks: [{cidrs: [10.9.0.0/24]}]}", "remoteNetworkConfig"},
		{"vpc: {id: vpc-1}", "vpc.id"},
		{"vpc: {subnets: {private: {us-west-2a: {cidr: 10.0.0.0/24}}}}", "vpc.subnets"},
		{"vpc: {publicAccessCidrs: [203.0.113.0/24]}", "vpc.publicAccessCidrs"},
		{oneGroup + "ami: ami-0123}]", group + ".ami"},
		{oneGroup + "amiFamily: Ubuntu2404}]", group + ".amiFamily"},
		{oneGroup + "volumeEncrypted: true}]", group + ".volumeEncrypted"},
		{oneGroup + "preBootstrapCommands: [harden]}]", group + ".preBootstrapCommands"},
		{oneGroup + "privateNetwroking: true}]", group + ".privateNetwroking"},
		{oneGroup + "subnets: [subnet-1]}]", group + ".subnets[0]"},
		{oneGroup + "instanceSelector: {gpus: 1}}]", group + ".instanceSelector"},
		{oneGroup + "amiFamily: Bottlerocket, disablePodIMDS: true}]", group + ".disablePodIMDS"},
		{oneGroup + "amiFamily: Bottlerocket, disableIMDSv1: true}]", group + ".disableIMDSv1"},
		{oneGroup + "bottlerocket: {settings: {kernel: {}}}}]", group + ".bottlerocket.settings.kernel"},
		{oneGroup + "iam: {attachPolicy: {Statement: [{Resource: {Fn::Sub: a}}]}}}]", group + ".iam.attachPolicy"},
		{"vpc: {controlPlaneSubnetIDs: [subnet-a, subnet-b]}\n" + oneGroup + "privateNetworking: true}]", group},
		{"nodeGroups: [{name: a, securityGroups: {withShared: false}}]", "nodeGroups[0].securityGroups.withShared"},
		{
			"iam: {podIdentityAssociations: [{namespace: a, serviceAccountName: b, policy: '{}'}]}",
			"iam.podIdentityAssociations[0].policy",
		},
		{
			"iam: {serviceRolePermissionsBoundary: " + boundary + "a}\n" +
				oneGroup + "iam: {instanceRolePermissionsBoundary: " + boundary + "b}}]",
			group + ".iam.instanceRolePermissionsBoundary",
		},
	} {
		result := convert(t, head+test.content)
		require.Equal(t, []string{test.path}, pathsOf(result, eksctl.NotEquivalent), test.content)
		require.False(t, result.Valid)
		require.Contains(t, result.File, "# NOT EQUIVALENT.")
		_, err := load(result)
		require.ErrorContains(t, err, "then delete the list")
		_, err = load(eksctl.Result{File: "apiVersion: " + body(result)})
		require.NoError(t, err, test.content)
	}
}

func TestFullyPrivateClusterInAPreparedVPCIsCarriedOver(t *testing.T) {
	cluster, _ := convertValid(t, head+ownVPC+"privateCluster: {enabled: true, skipEndpointCreation: true}\n"+
		oneGroup+"privateNetworking: true}]")
	requireYAML(t, "{subnetIds: [subnet-a, subnet-b], endpointPublicAccess: false, endpointPrivateAccess: true}",
		cluster.ResourcesVpcConfig)
	require.Nil(t, cluster.Network)
}

func TestSSHIsNeverOpenedWiderThanEksctlWould(t *testing.T) {
	for content, wantKey := range map[string]string{
		oneGroup + "ssh: {publicKeyName: ops}}]":                                   "ops",
		oneGroup + "ssh: {publicKeyName: ops, allow: false}}]":                     "",
		oneGroup + "ssh: {allow: true}}]":                                          "",
		oneGroup + "ssh: {publicKeyName: ops}, privateNetworking: true}]":          "",
		oneGroup + "ssh: {publicKeyName: ops, sourceSecurityGroupIds: [sg-123]}}]": "",
	} {
		cluster, result := convertValid(t, head+content)
		require.Equal(t, wantKey, cluster.NodeGroups[0].RemoteAccess.Ec2SSHKey, content)
		require.Equal(t, wantKey == "", len(pathsOf(result, eksctl.LeftOut)) > 0, content)
	}
}

func TestSelfManagedGroupIsSpotOnlyIfAllOfItWas(t *testing.T) {
	for mix, want := range map[string]string{
		"onDemandPercentageAboveBaseCapacity: 0":                          "SPOT",
		"onDemandPercentageAboveBaseCapacity: 0, onDemandBaseCapacity: 2": "",
		"onDemandPercentageAboveBaseCapacity: 30":                         "",
	} {
		cluster, result := convertValid(t,
			head+"nodeGroups: [{name: a, instancesDistribution: {instanceTypes: [c5.large, c5a.large], "+mix+"}}]")
		require.EqualValues(t, want, cluster.NodeGroups[0].CapacityType)
		require.Equal(t, []string{"c5.large", "c5a.large"}, cluster.NodeGroups[0].InstanceTypes)
		require.Equal(t, want == "", len(pathsOf(result, eksctl.LeftOut)) > 0)
		require.Contains(t, result.File, "nodeGroups[0]: this self-managed group becomes a managed node group")
	}
}

func TestAutoModeGetsItsRoleAndNoNetworkAddons(t *testing.T) {
	cluster, _ := convertValid(t, head+"autoModeConfig: {enabled: true}")
	requireYAML(t, "{enabled: true, nodePools: [general-purpose, system], nodeRoleArn: auto-mode}",
		cluster.ComputeConfig)
	requireYAML(t, "[{name: metrics-server}]", cluster.Addons)

	cluster, _ = convertValid(t, head+"autoModeConfig: {enabled: true, nodePools: []}")
	requireYAML(t, "{enabled: true, nodePools: []}", cluster.ComputeConfig)
	require.Empty(t, cluster.Addons)
}

func TestClusterWithNoNodesGetsOnlyAddonsThatNeedNone(t *testing.T) {
	cluster, _ := convertValid(t, head)
	requireYAML(t, "[{name: vpc-cni}, {name: kube-proxy}]", cluster.Addons)
	require.Nil(t, cluster.BootstrapSelfManagedAddons)
}

func TestWindowsNodesGetAddressesAndARoleOfTheirOwn(t *testing.T) {
	cluster, _ := convertValid(t,
		head+"managedNodeGroups: [{name: linux}, {name: win, amiFamily: WindowsServer2022CoreContainer}]")
	require.EqualValues(t, "WINDOWS_CORE_2022_x86_64", cluster.NodeGroups[1].AMIType)
	require.NotEqual(t, cluster.NodeGroups[0].NodeRole, cluster.NodeGroups[1].NodeRole)
	requireYAML(t, `{name: vpc-cni, configurationValues: {enableWindowsIpam: "true"}}`, cluster.Addons[0])
}

func TestAddonUsesTheRoleThatTheFileCreatesForItsServiceAccount(t *testing.T) {
	const accounts = `iam:
  withOIDC: true
  serviceAccounts:
    - {metadata: {name: ebs-csi-controller-sa, namespace: kube-system}, roleName: disks, roleOnly: true}
`
	for _, role := range []string{"", ", serviceAccountRoleARN: arn:aws:iam::123456789012:role/disks"} {
		cluster, _ := convertValid(t, head+withWeb+accounts+"addons: [{name: aws-ebs-csi-driver"+role+"}]")
		require.Equal(t, "kube-system-ebs-csi-controller-sa", cluster.Addons[0].ServiceAccountRoleARN)
		require.Empty(t, cluster.Manifests)
	}
}

func TestAddonGetsNoSecondIdentityForItsServiceAccount(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/cni"
	cluster, _ := convertValid(t, head+withWeb+`addons: [{name: vpc-cni}, {name: aws-ebs-csi-driver}]
iam:
  withOIDC: true
  serviceAccounts: [{metadata: {name: aws-node, namespace: kube-system}, attachRoleARN: `+role+`}]
  podIdentityAssociations: [{namespace: kube-system, serviceAccountName: ebs-csi-controller-sa}]`)
	requireYAML(t, "[{name: vpc-cni, serviceAccountRoleArn: "+role+"}, {name: aws-ebs-csi-driver}]", cluster.Addons[:2])
}

func TestCNIOnIPv6DoesNotGetThePolicyForIPv4(t *testing.T) {
	cluster, _ := convertValid(t, head+ownVPC+"kubernetesNetworkConfig: {ipFamily: IPv6}\niam: {withOIDC: true}")
	require.EqualValues(t, "ipv6", cluster.KubernetesNetworkConfig.IPFamily)
	require.Contains(t, cluster.IAM.Roles, api.Role{Name: cluster.Addons[0].ServiceAccountRoleARN})
}

func TestGovCloudGetsItsOwnPoliciesAndNoMetricsServer(t *testing.T) {
	_, result := convertValid(t,
		header+"metadata: {name: shop, region: us-gov-west-1}\niam: {withOIDC: true}\n"+withWeb)
	require.Contains(t, result.File, "arn:aws-us-gov:iam::aws:policy/AmazonEKS_CNI_Policy")
	require.NotContains(t, result.File, "arn:aws:")
	require.NotContains(t, result.File, "metrics-server")
}

func TestNetworkHasTheZonesThatItsGroupsName(t *testing.T) {
	cluster, _ := convertValid(t, head+`managedNodeGroups:
  - &zonal {name: d, availabilityZones: [us-west-2d], privateNetworking: true}
  - {<<: *zonal, name: a, availabilityZones: [us-west-2a]}`)
	require.Equal(t, []string{"us-west-2a", "us-west-2d"}, cluster.Network.Zones)
	require.Equal(t, []string{"private/us-west-2a"}, cluster.NodeGroups[1].Subnets)
}

func TestRoleNamesStayApart(t *testing.T) {
	cluster, _ := convertValid(t, head+`iam:
  serviceAccounts:
    - metadata: {namespace: a-b, name: c}
    - metadata: {namespace: a, name: b-c}
    - metadata: {namespace: auto, name: mode}`)
	var names []string
	for _, role := range cluster.IAM.Roles {
		names = append(names, role.Name)
	}
	require.Equal(t, []string{"cluster", "a-b-c", "a-b-c-3", "auto-mode-4"}, names)
}

// eksctl create cluster --dry-run writes out every switch that is off.
func TestSwitchesThatAreOffNeedNoAttention(t *testing.T) {
	_, result := convertValid(t, head+`privateCluster: {enabled: false, skipEndpointCreation: false}
addonsConfig: {}
cloudWatch: {clusterLogging: {}}
vpc: {autoAllocateIPv6: false, nat: {gateway: Single}}
managedNodeGroups:
  - name: web
    releaseVersion: ""
    disableIMDSv1: true
    disablePodIMDS: false
    efaEnabled: false
    instanceSelector: {}
    securityGroups: {withLocal: null, withShared: null}
    ssh: {allow: false, publicKeyPath: ""}
    iam: {withAddonPolicies: {albIngress: false, appMesh: null, ebs: false}}`)
	require.Empty(t, result.Notes)
}

func TestLiteralSecretsAreNotCopied(t *testing.T) {
	const secret = "Zk8q2Lw9Xv41"
	result := convert(t, header+strings.ReplaceAll(`
metadata: {name: shop, region: us-west-2, tags: {dbPassword: SECRET}}
gitops: {flux: {flags: {token: SECRET}}}
"https://ci:SECRET@example.com": 1
iam: {serviceAccounts: [{metadata: {name: a, annotations: {hook: "https://ci:SECRET@example.com"}}}]}
addons: [{name: agent, configurationValues: '{"apiKey": "SECRET"}'}]
managedNodeGroups: [{name: web, preBootstrapCommands: [login SECRET], ssh: {publicKey: SECRET}}]`, "SECRET", secret))
	printed, err := json.Marshal(result)
	require.NoError(t, err)
	require.NotContains(t, string(printed), secret)
	require.Subset(t, slices.Concat(pathsOf(result, eksctl.LeftOut), pathsOf(result, eksctl.NotEquivalent)), []string{
		"metadata.tags.dbPassword", "iam.serviceAccounts[0].metadata.annotations.hook", "addons[0].configurationValues",
	})
}

func TestTextNeverBecomesAReference(t *testing.T) {
	_, result := convertValid(t, head+`iam: {serviceAccounts: [{metadata: {name: a, annotations: {b: "${ssm:/c}"}}}]}`)
	require.NotContains(t, result.File, "ssm:")

	const values = "label: ${cluster:name} $${role:a} ${cluster:regex}"
	cluster, _ := convertValid(t, head+"addons: [{name: agent, configurationValues: '"+values+"'}]")
	expanded, err := variables.ExpandText(spec.AddonConfiguration(cluster.Addons[0].AddonSettings),
		func(variables.Variable) (string, error) { return "expanded", nil })
	require.NoError(t, err)
	require.Equal(t, values, expanded)
}

func TestFieldNamesCannotBreakOutOfAComment(t *testing.T) {
	for _, lineBreak := range []string{`\n`, `\r`, `\N`, `\L`, `\P`, `\e[2J`, `\uFEFF`, `\uFFFE`, `\0`} {
		cluster, result := convertValid(t, head+withWeb+`"a`+lineBreak+`ttl: 1m #": 1`)
		require.Zero(t, cluster.TTL)
		require.Len(t, result.Notes, 1)
	}
}

func TestFileThatDoesNotValidateSaysWhy(t *testing.T) {
	result := convert(t, header+"metadata: {name: '${CLUSTER}', region: us-west-2}\n"+oneGroup+"maxSize: 1}]")
	require.False(t, result.Valid)
	require.Contains(t, result.File, "# The new file does not pass eksflow validate")
	require.Contains(t, result.File, `#   name: "${CLUSTER}" is not`)
	require.Contains(t, result.File, "#   nodeGroups[0].scalingConfig: needs")
}

func TestMalformedFilesAreRejectedWithTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                         "eksctl.yaml: this is not an eksctl file",
		"[a]":                      "eksctl.yaml: this is not an eksctl file",
		"apiVersion: eksflow/v1":   "already an eksflow file",
		head + "---\n" + head:      "eksctl.yaml:5: a second document",
		head + "vpc: {}\nvpc: {}":  "eksctl.yaml:5: vpc: is given twice",
		head + "vpc: [a]":          "eksctl.yaml:4: vpc: must be an object",
		head + "nodeGroups: {}":    "eksctl.yaml:4: nodeGroups: must be a list",
		head + "vpc: {cidr: !F a}": "is a YAML tag",
		head + "a: &a [*a]":        "none inside itself",

		"apiVersion: eksctl.io/v1alpha4\nkind: ClusterConfig": `eksctl.yaml:1: apiVersion: is "eksctl.io/v1alpha4"`,

		header + "metadata: {version: 1.3}":                       `if you meant "1.30"`,
		head + "vpc: {nat: {gateway: Two}}":                       "vpc.nat.gateway: must be Single",
		head + oneGroup + "privateNetworking: 'true'}]":           "must be true or false without quotes",
		head + oneGroup + "taints: {a: b}}]":                      "taints.a: a taint's effect must be",
		head + "upgradePolicy: {supportType: long}":               "STANDARD",
		head + "nodeGroups: [" + strings.Repeat("{},", 101) + "]": "the limit is 100",
		head + "a: [" + strings.Repeat("1,", 5001) + "]":          "the limit is 5000",
	} {
		_, err := tryConvert(content)
		require.ErrorContains(t, err, want)
	}
}

func TestSavedFormsGiveTheSameCluster(t *testing.T) {
	clean := strings.Replace(sample(t, "existing-vpc"), "1.30", `"1.30"`, 1)
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	want := body(convert(t, clean))
	for _, saved := range []string{
		sample(t, "existing-vpc"), string(asJSON), utf16, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\n" + clean + "---\n",
	} {
		require.Equal(t, want, body(convert(t, saved)))
	}
}

func FuzzEksctl(f *testing.F) {
	for _, name := range samples {
		f.Add([]byte(sample(f, name)))
	}
	f.Add([]byte(head + "outpost: {a: b}\n\"x\\ny\": &x [1]\nautoModeConfig: {enabled: true, nodePools: *x}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := tryConvert(string(data))
		if err != nil {
			require.ErrorContains(t, err, "eksctl.yaml")
			return
		}
		_, err = load(result)
		require.Equal(t, err == nil, result.Valid, "%v\n%s", err, result.File)
		if err != nil {
			require.NotContains(t, err.Error(), "not valid YAML", result.File)
		}
	})
}
