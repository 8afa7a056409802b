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

// nodePoolWithAlias returns a NodePool and an EC2NodeClass of the same name.
func nodePoolWithAlias(name, alias string, nodes int) string {
	return fmt.Sprintf(`
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: %[1]s},
  spec: {amiSelectorTerms: [{alias: %[2]q}]}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s, annotations: {sandbox.eksflow.io/nodes: "%[3]d"}}
spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}}}}`,
		name, alias, nodes)
}

// registerNode creates a Node that the sandbox does not manage, and that takes only DaemonSet pods.
func (h *harness) registerNode(name, kubelet string, ready corev1.ConditionStatus, with labels.Set) {
	must(h.adminClient().CoreV1().Nodes().Create(h.ctx, &corev1.Node{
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
	}, metav1.CreateOptions{}))(h)
}

func TestPreflightFindsProblemsOfLaterHops(t *testing.T) {
	const marker, inPool = "value-to-keep-secret", "karpenter.sh/nodepool"
	h := setupCluster(t, scenario.Cluster{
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
		Manifests: fixtures.Karpenter + yamlStream(
			nodePoolWithAlias("legacy", "al2@latest", 1), nodePoolWithAlias("dated", "al2023@v20250203", 1),
			nodePoolWithAlias("idle", "bottlerocket@v1.40.0", 0), nodePoolWithAlias("windows", "windows2022@latest", 0),
			nodePoolWithAlias("fresh", "al2023@v20251103", 0), nodePoolWithAlias("newest", "bottlerocket@latest", 0)),
	})
	kubelets := func(pool string) (versions []string) {
		for _, node := range h.nodes(labels.Set{inPool: pool}) {
			versions = append(versions, node.Status.NodeInfo.KubeletVersion[:5])
		}
		return versions
	}
	eventually(t, "Karpenter's nodes", func() bool { return len(kubelets("legacy"))+len(kubelets("dated")) == 2 })
	h.registerNode("mi-0123", "v1.32.3", corev1.ConditionTrue, labels.Set{"eks.amazonaws.com/compute-type": "hybrid"})
	dry := h.upgrade("1.34", "--dry-run", "--roll-self-managed", "-o", "json").wantExit(3).decodeRun()
	findings := dry.Plan.Findings

	t.Run("an alias with no image, at any hop and in a pool with no node", func(t *testing.T) {
		h := h.forSubtest(t)
		require.Contains(t, h.finding(findings, "karpenter-image", "legacy").Message,
			"al2@latest has no image for 1.33, 1.34")
		require.Contains(t, h.finding(findings, "karpenter-image", "dated").Message,
			"al2023@v20250203 has no image for 1.33, 1.34")
		require.Contains(t, h.finding(findings, "karpenter-image", "idle").Message,
			"bottlerocket@v1.40.0 has no image for 1.34")
		require.Len(t, dry.Plan.Blockers(), 5, "three aliases, an insight and an add-on")
	})
	t.Run("an insight that will be an error", func(t *testing.T) {
		h := h.forSubtest(t)
		require.Contains(t, h.finding(dry.Plan.Blockers(), "eks-insights", "Deprecated").Message,
			"WARNING now, and will be an ERROR on 1.33")
		require.False(t, h.finding(findings, "eks-insights", "health").IsBlocking())
	})
	t.Run("hybrid nodes are left to their owner", func(t *testing.T) {
		require.Contains(t, h.forSubtest(t).finding(findings, "kubelet-skew", "hybrid nodes").Fix,
			"nodeadm upgrade 1.34")
		require.NotContains(t, fmt.Sprint(findings), "self-managed nodes")
	})
	t.Run("values that a new schema refuses", func(t *testing.T) {
		h := h.forSubtest(t)
		require.Contains(t, h.finding(findings, "addon-configuration", "kube-proxy").Message,
			"v1.33.0-eksbuild.2: mode has a value that is not allowed")
		history := h.history(dry)
		require.False(t, containsSecret(history, marker) || containsSecret(history, "userspace"))
		update := &eks.UpdateAddonInput{
			ClusterName: &h.name, AddonName: new("kube-proxy"), ConfigurationValues: new(`{"mood":"ipvs"}`),
		}
		_, err := h.eks.UpdateAddon(h.ctx, update)
		require.ErrorContains(t, err, "Json schema validation failed")
		h.apply(`addons: [{name: kube-proxy, configurationValues: {mood: ipvs}}]`).wantExit(3).
			wantOutput("the file's configuration values", "mood is unknown")
	})
	require.Empty(t, h.awsWrites())

	// With the waivers, the wait names what blocks each pool, and ends at the stall timeout.
	h.kubectl("delete", "node", "mi-0123")
	h.apply(`addons: [{name: kube-proxy, configurationValues: {mode: ipvs}}]`).wantExit(0)
	h.upgrade("1.33", "--yes", "--timeout", "stall=2s", "--karpenter", "free",
		"--waive", "karpenter-image:EC2NodeClass legacy", "--waive", "karpenter-image:EC2NodeClass dated",
	).wantExit(4).wantOutput("timeouts.stall",
		"NodePool dated does not drift, since its alias al2023@v20250203 has no image for 1.33")
	eventually(t, "Karpenter to refuse AL2", func() bool {
		return h.getField("default", "nodepool/legacy", `{.status.conditions[?(@.type=="Ready")].status}`) == "False"
	})
	h.eksflow("resume", h.name).wantExit(4).
		wantOutput("NodePool legacy is not Ready (in EC2NodeClass legacy, AMIsReady is False, UnsupportedAlias")
	require.Equal(t, []string{"v1.32", "v1.32"}, slices.Concat(kubelets("legacy"), kubelets("dated")))

	// A disruption budget that is closed by its schedule is not a stall. 15 polls take at least 3 s.
	now := time.Now().UTC()
	closed := fmt.Sprintf(`{"spec":{"disruption":{"budgets":[{"nodes":"0","schedule":"%d %d * * *",`+
		`"duration":"2h"}]}}}`, now.Minute(), now.Hour())
	for _, name := range []string{"legacy", "dated"} {
		h.kubectl("patch", "nodepool", name, "--type", "merge", "-p", closed)
		h.kubectl("patch", "ec2nodeclass", name, "--type", "merge", "-p",
			`{"spec":{"amiSelectorTerms":[{"alias":"al2023@v20251103"}]}}`)
	}
	h.kubectl("wait", "--for", "condition=Ready", "nodepool/legacy", "--timeout", "2m")
	run := h.eksflow("resume", h.name).wantOutput("has a disruption budget that is closed until")
	looks := func() int {
		return len(slices.DeleteFunc(h.kubeRequests(), func(r journal.KubeRequest) bool {
			return !strings.Contains(r.Path, "/nodepools")
		}))
	}
	before := looks()
	eventually(t, "the wait to outlast the stall", func() bool { return run.hasExited() || looks() >= before+15 })
	require.False(t, run.hasExited(), run.output())
	h.eksflow("cancel", h.name).wantExit(0)

	// A node that is still starting at the end is awaited.
	for _, name := range []string{"legacy", "dated"} {
		h.kubectl("patch", "nodepool", name, "--type", "merge", "-p", `{"spec":{"disruption":null}}`)
	}
	h.registerNode("starting", "v1.33.4", corev1.ConditionFalse, nil)
	run = h.upgrade("1.33", "--yes").wantOutput("1 node to be Ready or gone: starting")
	h.kubectl("patch", "node", "starting", "--subresource", "status", "-p",
		`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	run.wantExit(0)
	h.requireVersion("1.33")
}
