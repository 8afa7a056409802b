package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func (h *harness) addonVersions(name string) (versions []string) {
	for _, e := range h.events() {
		if e.Operation == "UpdateAddon" && e.Resource == name && e.Phase == journal.Successful {
			versions = append(versions, e.Version)
		}
	}
	return versions
}

func TestAddonsAreResolvedFirstAndKeepTheirSettings(t *testing.T) {
	const role, values = "arn:aws:iam::123456789012:role/cni", `{"env":{"ENABLE_PREFIX_DELEGATION":"true"}}`
	h := setupCluster(t, scenario.Cluster{
		Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2}},
		Addons: []scenario.Addon{
			{Name: "vpc-cni", Version: "v1.18.3-eksbuild.3", ConfigurationValues: values, ServiceAccountRoleARN: role},
			{Name: "coredns"},
			{Name: "metrics-server", Version: "v0.8.0-eksbuild.9"}, // Newer than every default.
			{Name: "eks-pod-identity-agent"},
		},
	})
	h.kubectl("set", "env", "-n", "kube-system", "daemonset/aws-node", "WARM_ENI_TARGET=5")

	// This pin is fine for the first hop, and must still stop the run before it.
	h.upgrade("1.34", "--yes", "--addon", "coredns=v1.11.4-eksbuild.10").wantExit(3).
		wantOutput("add-on coredns", "does not offer for 1.34")
	require.Empty(t, h.awsWrites())

	h.upgrade("1.34", "--yes", "--addon", "coredns=latest", "--skip-addon", "eks-pod-identity-agent").wantExit(0)

	require.Equal(t, []string{"v1.19.5-eksbuild.1", "v1.20.4-eksbuild.10", "v1.21.1-eksbuild.1"},
		h.addonVersions("vpc-cni"))
	require.Equal(t, []string{"v1.12.1-eksbuild.2", "v1.12.4-eksbuild.10"}, h.addonVersions("coredns"))
	require.Empty(t, h.addonVersions("metrics-server"))
	require.Empty(t, h.addonVersions("eks-pod-identity-agent"))

	cni := h.addon("vpc-cni")
	require.Equal(t, new(role), cni.ServiceAccountRoleArn)
	require.Equal(t, new(values), cni.ConfigurationValues)
	require.Equal(t, "5",
		h.kubectl("get", "-n", "kube-system", "daemonset/aws-node", "-o",
			`jsonpath={..env[?(@.name=="WARM_ENI_TARGET")].value}`))
	require.Contains(t, h.kubectl("get", "-n", "kube-system", "serviceaccount/aws-node", "-o", "yaml"), role)
}
