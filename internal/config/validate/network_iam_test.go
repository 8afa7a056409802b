package validate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestNetworkAndIAMMistakesNameTheirField(t *testing.T) {
	const profile = "fargateProfiles: [{name: f, selectors: [{namespace: a}]"
	const irsa = "iam: {roles: [{name: a, serviceAccounts: [a/b], "
	for _, test := range []struct{ file, path string }{
		{"network: {}\niam: {}\nnodeGroups: [{name: g, subnets: [private/us-west-2a]}]\n" + profile + "}]", ""},
		{"network: {}\nresourcesVpcConfig: {subnetIds: [private]}", ""},
		{"iam: {roles: [{name: a}]}\naddons: [{name: vpc-cni, serviceAccountRoleArn: a}]", ""},
		{"iam: {roles: [{name: a}]}\naccessEntries: [{principalArn: a, type: EC2_LINUX}]", ""},
		{irsa + "policy: {Version: 2012-10-17, Statement: [{Effect: Allow}]}}]}", ""},
		{"network: {cidr: 10.0.0.0/8}", "network.cidr"},
		{"network: {cidr: 10.0.0.1/16}", "network.cidr"},
		{"network: {cidr: 'fd00::/16'}", "network.cidr"},
		{"network: {zones: [us-west-2a]}", "network.zones"},
		{"network: {zones: [us-west-2a, us-west-2-lax-1a]}", "network.zones[1]"},
		{"network: {}\nkubernetesNetworkConfig: {ipFamily: ipv6}", "kubernetesNetworkConfig.ipFamily"},
		{
			"network: {}\nkubernetesNetworkConfig: {serviceIpv4Cidr: 192.168.4.0/24}",
			"kubernetesNetworkConfig.serviceIpv4Cidr",
		},
		{"network: {}\nresourcesVpcConfig: {subnetIds: [subnet-1, subnet-2]}", "resourcesVpcConfig.subnetIds"},
		{
			"network: {}\nresourcesVpcConfig: {subnetIds: [public/us-west-2a, private/us-west-2a]}",
			"resourcesVpcConfig.subnetIds",
		},
		{"nodeGroups: [{name: g, subnets: [private]}]", "nodeGroups[0].subnets[0]"},
		{"network: {}\nnodeGroups: [{name: g, subnets: [privat]}]", "nodeGroups[0].subnets[0]"},
		{"network: {}\niam: {}\n" + profile + ", subnets: [public]}]", "fargateProfiles[0].subnets"},
		{profile + "}]", "fargateProfiles[0].podExecutionRoleArn"},
		{"nodeGroups: [{name: g, nodeRole: node}]", "nodeGroups[0].nodeRole"},
		{"iam: {}\nnodeGroups: [{name: g, nodeRole: nodes}]", "nodeGroups[0].nodeRole"},
		{"iam: {path: team}", "iam.path"},
		{"iam: {roles: [{name: a}]}", "iam.roles[0]"},
		{"iam: {roles: [{name: cluster, serviceAccounts: [a/b]}]}", "iam.roles[0]"},
		{irsa + "roleName: X}, {name: node, roleName: x}]}", "iam.roles[1]"},
		{irsa + "policy: text}]}", "iam.roles[0].policy"},
		{irsa + "policy: {Version: 17/10/2012, Statement: [{}]}}]}", "iam.roles[0].policy.Version"},
		{irsa + "policyArns: [ReadOnlyAccess]}]}", "iam.roles[0].policyArns[0]"},
		{"iam: {roles: [{name: a}]}\naddons: [{name: x, serviceAccountRoleArn: a}]", "iam.roles[0].serviceAccounts"},
		{
			"addons: [{name: x, podIdentityAssociations: [{serviceAccount: a, roleArn: a}]}]",
			"addons[0].podIdentityAssociations[0].roleArn",
		},
	} {
		var file api.Cluster
		_, problems := strict.YAML([]byte("name: shop\nregion: us-west-2\n"+test.file), &file)
		require.Empty(t, problems, test.file)
		var paths string
		for _, problem := range validate.Cluster(file) {
			paths += problem.Path
		}
		require.Equal(t, test.path, paths, test.file)
	}
}
