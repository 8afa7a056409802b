package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRollbackLeavesEverythingOnTheOldVersion(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	own := h.name + "-own"
	addons := []string{"vpc-cni", "kube-proxy", "coredns"}
	fragile := strings.Replace(deploymentCrashingOn("fragile", "1.34"), "spec: {containers:",
		"spec: {nodeSelector: {sandbox.eksflow.io/group: "+own+"}, containers:", 1)
	cluster := scenario.Cluster{
		Version: "1.33", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 1}},
		Manifests:         yamlStream(fragile, deployment("app", "app", 3), pdb("app", 2), configMap("orders", "41")),
	}
	for _, name := range addons {
		cluster.Addons = append(cluster.Addons, scenario.Addon{Name: name})
	}
	h.addCluster(cluster)
	h.startWorker()
	h.waitForAvailable("app", 3)
	h.waitForAvailable("fragile", 2)
	versions := func() (all []string) {
		for _, name := range addons {
			all = append(all, *h.addon(name).AddonVersion)
		}
		return all
	}
	before, fewest := versions(), h.watchMinReady("app=app")
	h.rollback("--yes").wantExit(3).wantOutput("rollback-eligibility",
		"no upgrade of this cluster", "Nothing was changed")

	// The upgrade breaks a workload in the middle of a roll, and waits. It does not go back by itself.
	h.upgrade("1.34", "--yes", "--roll-self-managed", "--timeout", "health=12s").wantExit(4).
		wantOutput("default/fragile")
	require.Len(t, h.nodes(labels.Set{"sandbox.eksflow.io/group": own}), 2, "the old node is still there")
	require.NotEqual(t, before, versions())
	h.rollback("--yes").wantExit(5)
	h.eksflow("cancel", h.name).wantExit(0).wantOutput(`aws_eks_cluster.version = "1.34" (was 1.33)`)

	upgraded := len(h.startedUpdates())
	h.requireNoWrites(func() {
		h.rollback("--yes").wantExit(3).wantOutput("self-managed nodes", "may not be newer than the control plane")
		require.NoError(t, sandbox.control.SetInsights(h.ctx, h.name, scenario.Insight{
			Name: "API usage", Category: "ROLLBACK_READINESS", Status: "UNKNOWN",
		}))
		h.rollback("--dry-run", "--roll-self-managed").wantExit(3).
			wantOutput("COULD NOT CHECK eks-insights: insight API usage")
		require.NoError(t, sandbox.control.SetInsights(h.ctx, h.name))
	})
	result := decodeStdout[struct{ Result api.Result }](
		h.temporal("execute", "RollbackCluster", h.name,
			`{`+h.clusterJSON()+`,"rollSelfManaged":true,"steady":"0s","autoApprove":true}`).wantExit(0)).Result

	require.Equal(t, api.OutcomeDone, result.Outcome, result.Attention)
	require.Equal(t, []string{"web 1.33", "coredns", "kube-proxy", "vpc-cni", "vpc-cni", "control plane 1.33"},
		h.startedUpdates()[upgraded:])
	require.NotContains(t, string(h.awsCalls("UpdateClusterVersion")[1].Request), `"force":true`)
	h.requireVersion("1.33")
	require.Equal(t, before, versions())
	h.requireOriginalSize(own, 1)
	h.waitForAvailable("fragile", 2)
	require.Equal(t, "41", h.getField("default", "configmap/orders", "{.data.key}"))
	require.Equal(t, map[string]int{"app": 2}, fewest())
	h.requireNoWrites(func() {
		h.rollback("--yes", "--roll-self-managed").wantExit(0).wantOutput("Nothing to do", "back on 1.33")
	})
}

func TestRollbackPastFargatePodsNeedsAWaiver(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version: "1.33", AutoMode: true,
		FargateProfiles: []scenario.FargateProfile{{Name: "apps", Namespaces: []string{"default"}}},
		Manifests:       deployment("app", "app", 2),
	})
	h.waitForAvailable("app", 2)
	h.upgrade("1.34", "--yes").wantExit(0)
	h.requireVersion("1.34")

	waiver := h.finding(h.rollback("--yes", "-o", "json").wantExit(3).decodeRun().Plan.Blockers(), "kubelet-skew",
		"Fargate").Waiver
	h.rollback("--yes", "--waive", waiver).wantExit(0).wantOutput("Waived " + waiver)
	h.requireVersion("1.33")
	h.waitForAvailable("app", 2)
}
