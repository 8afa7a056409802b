package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// aliasedPool is a NodePool and an EC2NodeClass of one name.
func aliasedPool(name, alias string, nodes int) string {
	return fmt.Sprintf(`
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: %[1]s}, spec: {amiSelectorTerms: [{alias: %[2]q}]}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s, annotations: {sandbox.eksflow.io/nodes: "%[3]d"}}
spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}}}}`,
		name, alias, nodes)
}

// registerNode makes a Node that nothing in the sandbox looks after, and that takes only DaemonSets' pods.
func (w *world) registerNode(name, kubelet string, ready corev1.ConditionStatus, with labels.Set) {
	must(w.kube().CoreV1().Nodes().Create(w.ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: with},
		Spec:       corev1.NodeSpec{Unschedulable: true},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{
				"pods": resource.MustParse("9"), "cpu": resource.MustParse("2"), "memory": resource.MustParse("4Gi"),
			},
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.Now()},
			},
		},
	}, metav1.CreateOptions{}))(w)
}

func TestWhatALaterStepWouldMeetIsFoundAtTheStart(t *testing.T) {
	const marker, inPool = "value-to-keep-secret", "karpenter.sh/nodepool"
	w := withCluster(t, scenario.Cluster{
		Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons: []scenario.Addon{
			{Name: "kube-proxy", ConfigurationValues: `{"mode":"userspace","env":{"A":"` + marker + `"}}`},
		},
		Insights: []scenario.Insight{
			{
				Name: "Deprecated APIs removed in Kubernetes v1.34", KubernetesVersion: "1.34", Status: "ERROR",
				Reason: "a client uses one",
			},
			{Name: "Cluster health issues", Status: "WARNING"},
		},
		Manifests: fixtures.Karpenter + documents(
			aliasedPool("legacy", "al2@latest", 1), aliasedPool("dated", "al2023@v20250203", 1),
			aliasedPool("idle", "bottlerocket@v1.40.0", 0), aliasedPool("windows", "windows2022@latest", 0),
			aliasedPool("fresh", "al2023@v20251103", 0), aliasedPool("newest", "bottlerocket@latest", 0)),
	})
	kubelets := func(pool string) (versions []string) {
		for _, node := range w.nodes(labels.Set{inPool: pool}) {
			versions = append(versions, node.Status.NodeInfo.KubeletVersion[:5])
		}
		return versions
	}
	eventually(t, "Karpenter's nodes", func() bool { return len(kubelets("legacy"))+len(kubelets("dated")) == 2 })
	w.registerNode("mi-0123", "v1.32.3", corev1.ConditionTrue, labels.Set{"eks.amazonaws.com/compute-type": "hybrid"})
	dry := w.upgrade("1.34", "--dry-run", "--roll-self-managed", "-o", "json").exits(3).report()
	findings := dry.Plan.Findings

	t.Run("an alias with no image, at any hop and in a pool with no node", func(t *testing.T) {
		w := w.in(t)
		require.Contains(t, w.finding(findings, "karpenter-image", "legacy").Message,
			"al2@latest has no image for 1.33, 1.34")
		require.Contains(t, w.finding(findings, "karpenter-image", "dated").Message,
			"al2023@v20250203 has no image for 1.33, 1.34")
		require.Contains(t, w.finding(findings, "karpenter-image", "idle").Message,
			"bottlerocket@v1.40.0 has no image for 1.34")
		require.Len(t, dry.Plan.Blockers(), 5, "three aliases, an insight and an add-on")
	})
	t.Run("an insight that will be an error", func(t *testing.T) {
		w := w.in(t)
		require.Contains(t, w.finding(dry.Plan.Blockers(), "eks-insights", "Deprecated").Message,
			"WARNING now, and will be an ERROR on 1.33")
		require.False(t, w.finding(findings, "eks-insights", "health").Stops())
	})
	t.Run("hybrid nodes are left to their owner", func(t *testing.T) {
		require.Contains(t, w.in(t).finding(findings, "kubelet-skew", "hybrid nodes").Fix, "nodeadm upgrade 1.34")
		require.NotContains(t, fmt.Sprint(findings), "self-managed nodes")
	})
	t.Run("values that a new schema refuses", func(t *testing.T) {
		w := w.in(t)
		require.Contains(t, w.finding(findings, "addon-configuration", "kube-proxy").Message,
			"v1.33.0-eksbuild.2: mode has a value that is not allowed")
		history := w.history(dry)
		require.False(t, reveals(history, marker) || reveals(history, "userspace"))
		update := &eks.UpdateAddonInput{
			ClusterName: &w.name, AddonName: new("kube-proxy"), ConfigurationValues: new(`{"mood":"ipvs"}`),
		}
		_, err := w.eks.UpdateAddon(w.ctx, update)
		require.ErrorContains(t, err, "Json schema validation failed")
		w.apply(`addons: [{name: kube-proxy, configurationValues: {mood: ipvs}}]`).exits(3).
			says("the file's configuration values", "mood is unknown")
	})
	require.Empty(t, w.writes())

	// Past the waivers, the wait names what holds each pool, and gives up at the stall.
	w.kubectl("delete", "node", "mi-0123")
	w.apply(`addons: [{name: kube-proxy, configurationValues: {mode: ipvs}}]`).exits(0)
	w.upgrade("1.33", "--yes", "--timeout", "stall=2s",
		"--waive", "karpenter-image:EC2NodeClass legacy", "--waive", "karpenter-image:EC2NodeClass dated",
	).exits(4).says("timeouts.stall",
		"NodePool dated does not drift, since its alias al2023@v20250203 has no image for 1.33")
	eventually(t, "Karpenter to refuse AL2", func() bool {
		return w.get("default", "nodepool/legacy", `{.status.conditions[?(@.type=="Ready")].status}`) == "False"
	})
	w.eksflow("resume", w.name).exits(4).
		says("NodePool legacy is not Ready (in EC2NodeClass legacy, AMIsReady is False, UnsupportedAlias")
	require.Equal(t, []string{"v1.32", "v1.32"}, slices.Concat(kubelets("legacy"), kubelets("dated")))

	// A budget that is closed for now is no stall: 15 looks take 3 seconds at the least.
	now := time.Now().UTC()
	closed := fmt.Sprintf(`{"spec":{"disruption":{"budgets":[{"nodes":"0","schedule":"%d %d * * *",`+
		`"duration":"2h"}]}}}`, now.Minute(), now.Hour())
	for _, name := range []string{"legacy", "dated"} {
		w.kubectl("patch", "nodepool", name, "--type", "merge", "-p", closed)
		w.kubectl("patch", "ec2nodeclass", name, "--type", "merge", "-p",
			`{"spec":{"amiSelectorTerms":[{"alias":"al2023@v20251103"}]}}`)
	}
	w.kubectl("wait", "--for", "condition=Ready", "nodepool/legacy", "--timeout", "2m")
	run := w.eksflow("resume", w.name).says("has a disruption budget that is closed until")
	looks := func() int {
		return len(slices.DeleteFunc(w.kubeRequests(), func(r journal.KubeRequest) bool {
			return !strings.Contains(r.Path, "/nodepools")
		}))
	}
	before := looks()
	eventually(t, "the wait to outlast the stall", func() bool { return run.exited() || looks() >= before+15 })
	require.False(t, run.exited(), run.output())
	w.eksflow("cancel", w.name).exits(0)

	// A node that is still starting at the end is awaited.
	for _, name := range []string{"legacy", "dated"} {
		w.kubectl("patch", "nodepool", name, "--type", "merge", "-p", `{"spec":{"disruption":null}}`)
	}
	w.registerNode("starting", "v1.33.4", corev1.ConditionFalse, nil)
	run = w.upgrade("1.33", "--yes").says("1 node to be Ready or gone: starting")
	w.kubectl("patch", "node", "starting", "--subresource", "status", "-p",
		`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	run.exits(0)
	w.requireOn("1.33")
}
