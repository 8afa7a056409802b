package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func (w *world) rollback(args ...string) *process {
	w.t.Helper()
	return w.eksflow(append([]string{"rollback", w.name}, args...)...)
}

func TestRollbackLeavesEverythingOnTheOldVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.name + "-own"
	addons := []string{"vpc-cni", "kube-proxy", "coredns"}
	fragile := strings.Replace(breaksOn("fragile", "1.34"), "spec: {containers:",
		"spec: {nodeSelector: {sandbox.eksflow.io/group: "+own+"}, containers:", 1)
	cluster := scenario.Cluster{
		Version: "1.33", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 1}},
		Manifests:         documents(fragile, deployment("app", "app", 3), budget("app", 2), configMap("orders", "41")),
	}
	for _, name := range addons {
		cluster.Addons = append(cluster.Addons, scenario.Addon{Name: name})
	}
	w.addCluster(cluster)
	w.startWorker()
	w.awaitAvailable("app", 3)
	w.awaitAvailable("fragile", 2)
	versions := func() (all []string) {
		for _, name := range addons {
			all = append(all, *w.addon(name).AddonVersion)
		}
		return all
	}
	before, fewest := versions(), w.fewestReady("app=app")
	w.rollback("--yes").exits(3).says("rollback-eligibility", "no upgrade of this cluster", "Nothing was changed")

	// The upgrade breaks a workload in the middle of a roll, and waits. It does not go back by itself.
	w.upgrade("1.34", "--yes", "--roll-self-managed", "--timeout", "health=12s").exits(4).says("default/fragile")
	require.Len(t, w.nodes(labels.Set{"sandbox.eksflow.io/group": own}), 2, "the old node is still there")
	require.NotEqual(t, before, versions())
	w.rollback("--yes").exits(5)
	w.eksflow("cancel", w.name).exits(0).says(`aws_eks_cluster.version = "1.34" (was 1.33)`)

	upgraded := len(w.updates())
	w.writesNothing(func() {
		w.rollback("--yes").exits(3).says("self-managed nodes", "may not be newer than the control plane")
		require.NoError(t, sandbox.control.SetInsights(w.ctx, w.name, scenario.Insight{
			Name: "API usage", Category: "ROLLBACK_READINESS", Status: "UNKNOWN",
		}))
		w.rollback("--dry-run", "--roll-self-managed").exits(3).says("COULD NOT CHECK eks-insights: insight API usage")
		require.NoError(t, sandbox.control.SetInsights(w.ctx, w.name))
	})
	result := decoded[struct{ Result api.Result }](
		w.temporal("execute", "RollbackCluster", w.name,
			`{`+w.clusterJSON()+`,"rollSelfManaged":true,"steady":"0s","autoApprove":true}`).exits(0)).Result

	require.Equal(t, api.Done, result.Outcome, result.Attention)
	require.Equal(t, []string{"web 1.33", "coredns", "kube-proxy", "vpc-cni", "vpc-cni", "control plane 1.33"},
		w.updates()[upgraded:])
	require.NotContains(t, string(w.calls("UpdateClusterVersion")[1].Request), `"force":true`)
	w.requireOn("1.33")
	require.Equal(t, before, versions())
	w.requireItsOwnSize(own, 1)
	w.awaitAvailable("fragile", 2)
	require.Equal(t, "41", w.get("default", "configmap/orders", "{.data.key}"))
	require.Equal(t, map[string]int{"app": 2}, fewest())
	w.writesNothing(func() {
		w.rollback("--yes", "--roll-self-managed").exits(0).says("Nothing to do", "back on 1.33")
	})
}

func TestRollbackPastFargatePodsNeedsAWaiver(t *testing.T) {
	w := withCluster(t, scenario.Cluster{
		Version: "1.33", AutoMode: true,
		FargateProfiles: []scenario.FargateProfile{{Name: "apps", Namespaces: []string{"default"}}},
		Manifests:       deployment("app", "app", 2),
	})
	w.awaitAvailable("app", 2)
	w.upgrade("1.34", "--yes").exits(0)
	w.requireOn("1.34")

	waiver := w.finding(w.rollback("--yes", "-o", "json").exits(3).report().Plan.Blockers(), "kubelet-skew",
		"Fargate").Waiver
	w.rollback("--yes", "--waive", waiver).exits(0).says("Waived " + waiver)
	w.requireOn("1.33")
	w.awaitAvailable("app", 2)
}
