package preflight

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eksflow/eksflow/internal/plan"
)

func drainedNode(kind plan.NodeKind) *node {
	return &node{Node: plan.Node{Name: "n1", Kind: kind, Group: "web"}, drained: true, replaced: true}
}

// webPods returns Ready pods of a Deployment, on a managed node that is drained.
func webPods(n int, changes ...func(*pod)) []pod {
	pods := make([]pod, n)
	for i := range pods {
		pods[i] = pod{
			namespace: "shop", name: fmt.Sprint("web-", i), labels: labels.Set{"app": "web"},
			owner: workload{"Deployment", "shop", "web"}, node: drainedNode(plan.ManagedNode),
			running: true, ready: true,
		}
		for _, change := range changes {
			change(&pods[i])
		}
	}
	return pods
}

func unready(p *pod)     { p.ready = false }
func pending(p *pod)     { p.ready, p.running = false, false }
func terminating(p *pod) { p.terminating = true }
func bare(p *pod)        { p.owner = workload{} }
func staying(p *pod)     { p.node = &node{Node: p.node.Node} }
func forced(p *pod)      { p.node.drained = false }

func ownedBy(kind string) func(*pod)           { return func(p *pod) { p.owner.kind = kind } }
func onNodeKind(kind plan.NodeKind) func(*pod) { return func(p *pod) { p.node = drainedNode(kind) } }

func TestWorkloadIsInferredFromGeneratedNames(t *testing.T) {
	for owner, want := range map[[2]string]string{
		{"ReplicaSet", "web-5d8f"}: "Deployment shop/web",
		{"ReplicaSet", "by-hand"}:  "ReplicaSet shop/by-hand",
		{"Job", "report-29970000"}: "CronJob shop/report",
		{"Job", "report-20261225"}: "Job shop/report-20261225",
		{"StatefulSet", "db"}:      "StatefulSet shop/db",
	} {
		require.Equal(t, want, ownerOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Labels: labels.Set{"pod-template-hash": "5d8f"},
			OwnerReferences: []metav1.OwnerReference{{Kind: owner[0], Name: owner[1], Controller: new(true)}},
		}}).String())
	}
}

func TestForcedNodesAreReplacedButNotDrained(t *testing.T) {
	nodes := map[string]*node{
		"web": {Node: plan.Node{Kind: plan.ManagedNode, Group: "web"}},
		"db":  {Node: plan.Node{Kind: plan.ManagedNode, Group: "db"}},
		"own": {Node: plan.Node{Name: "own", Kind: plan.SelfManagedNode, Kubelet: 31}},
	}
	markReplaced(nodes, plan.PreflightScope{From: 31, To: 32, Groups: []string{"web"}, Forced: []string{"db"}})
	require.True(t, nodes["web"].drained)
	require.False(t, nodes["db"].drained)
	require.True(t, nodes["db"].replaced)
	require.False(t, nodes["own"].replaced)
	markReplaced(nodes, plan.PreflightScope{
		From: 31, To: 32, Forced: []string{"asg"}, ScalingGroups: map[string][]string{"asg": {"own"}},
	})
	require.True(t, nodes["own"].replaced)
	require.False(t, nodes["web"].replaced)
}

func newBudget(name, minAvailable, maxUnavailable string) *policyv1.PodDisruptionBudget {
	b := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	b.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels.Set{"app": "web"}}
	if minAvailable != "" {
		b.Spec.MinAvailable = new(intstr.Parse(minAvailable))
	}
	if maxUnavailable != "" {
		b.Spec.MaxUnavailable = new(intstr.Parse(maxUnavailable))
	}
	return b
}

func TestBudgetThatNeverAllowsEvictionBlocks(t *testing.T) {
	for name, test := range map[string]struct {
		min, max string
		pods     []pod
		want     expected
	}{
		"one replica that must stay": {"1", "", webPods(1),
			blocks("PodDisruptionBudget shop/web: minAvailable is 1 with 1 pod, " +
				"so it never allows the eviction of pod shop/web-0. " +
				"Fix: add a replica or lower minAvailable, or accept the outage with --force-node-group web")},
		"room for one":             {"1", "", webPods(2), passes},
		"one may go":               {"", "1", webPods(1), passes},
		"none may go":              {"", "0", webPods(5), blocks("web-2 and 2 more")},
		"none in a hundred may go": {"", "0%", webPods(3), blocks("maxUnavailable is 0%")},
		"all must stay":            {"100%", "", webPods(3), blocks("minAvailable is 100%")},
		"minAvailable rounds up":   {"70%", "", webPods(3), blocks("70% with 3 pods")},
		"maxUnavailable rounds up": {"", "1%", webPods(3), passes},
		"no number":                {"", "", webPods(3), blocks("neither")},
		"a pod is unhealthy": {
			"", "1", append(webPods(2), webPods(1, unready)...), warns("it needs 2 of 3 pods Ready and has 2"),
		},
		"a pod is starting": {"1", "", append(webPods(1), webPods(1, pending)...), warns("for now")},
		"an old pod is no replica": {
			"1", "", append(webPods(1), webPods(1, terminating)...), blocks("with 1 pod"),
		},
		"a StatefulSet's pod comes back": {
			"1", "", append(webPods(1), webPods(1, terminating, ownedBy("StatefulSet"))...), warns("for now"),
		},
		"pods elsewhere count":    {"1", "", append(webPods(1), webPods(1, staying)...), passes},
		"the node stays":          {"1", "", webPods(1, staying), passes},
		"the group is forced":     {"1", "", webPods(1, forced), passes},
		"nothing runs":            {"1", "", webPods(1, pending), passes},
		"DaemonSet pods stay":     {"", "0", webPods(2, ownedBy("DaemonSet")), passes},
		"bare Fargate pods stay":  {"1", "", webPods(1, bare, onNodeKind(plan.FargateNode)), passes},
		"bare pods have no scale": {"", "1", webPods(2, bare), blocks("no controller")},
		"another namespace":       {"1", "", webPods(1, func(p *pod) { p.namespace = "other" }), passes},
		"other labels":            {"1", "", webPods(1, func(p *pod) { p.labels = nil }), passes},
	} {
		t.Run(name, func(t *testing.T) {
			requireFindings(t,
				checkBudgets([]budget{budgetOf(newBudget("web", test.min, test.max))}, test.pods, nil,
					plan.PreflightScope{}), test.want)
		})
	}
	t.Run("two budgets", func(t *testing.T) {
		both := []budget{budgetOf(newBudget("a", "", "1")), budgetOf(newBudget("b", "", "1"))}
		requireFindings(t, checkBudgets(both, webPods(2), nil, plan.PreflightScope{}), blocks("with budget b"),
			blocks("with budget a"))
	})
	t.Run("unready pods may always go", func(t *testing.T) {
		b := newBudget("web", "1", "")
		b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		requireFindings(t, checkBudgets([]budget{budgetOf(b)}, webPods(1, unready), nil, plan.PreflightScope{}))
	})
	t.Run("its controller cannot count", func(t *testing.T) {
		b := newBudget("web", "", "1")
		b.Status.Conditions = []metav1.Condition{
			{Type: policyv1.DisruptionAllowedCondition, Reason: policyv1.SyncFailedReason, Message: "no scale"},
		}
		requireFindings(t, checkBudgets([]budget{budgetOf(b)}, webPods(2, ownedBy("Job")), nil, plan.PreflightScope{}),
			blocks("no scale"))
	})
	t.Run("only managed groups are offered force", func(t *testing.T) {
		findings := checkBudgets([]budget{budgetOf(newBudget("web", "1", ""))},
			webPods(1, onNodeKind(plan.KarpenterNode)), nil, plan.PreflightScope{})
		require.NotContains(t, findings[0].Fix, "force")
	})
}

func TestDoNotDisruptBlocksKarpenterNodes(t *testing.T) {
	annotated := func(value string) func(*pod) { return func(p *pod) { p.doNotDisrupt = value } }
	yes, karpenter := annotated("true"), onNodeKind(plan.KarpenterNode)
	for name, test := range map[string]struct {
		pods []pod
		want expected
	}{
		"a Deployment": {
			webPods(2, yes, karpenter),
			blocks(
				"Deployment shop/web: its annotation karpenter.sh/do-not-disrupt prevents the replacement of node n1."),
		},
		"a bare pod":     {webPods(1, yes, bare, onNodeKind(plan.AutoModeNode)), blocks("Pod shop/web-0")},
		"a Job":          {webPods(1, yes, karpenter, ownedBy("Job")), warns("Job shop/web")},
		"a duration":     {webPods(1, annotated("30m"), karpenter), warns("temporarily")},
		"false":          {webPods(1, annotated("false"), karpenter), passes},
		"a managed node": {webPods(1, yes), passes},
		"the node stays": {webPods(1, yes, karpenter, staying), passes},
	} {
		t.Run(name, func(t *testing.T) { requireFindings(t, checkDoNotDisrupt(nil, test.pods, nil), test.want) })
	}
	t.Run("a node", func(t *testing.T) {
		blocked := drainedNode(plan.KarpenterNode)
		managed := drainedNode(plan.ManagedNode)
		blocked.doNotDisrupt = true
		managed.doNotDisrupt = true
		managed.Name = "n2"
		requireFindings(t, checkDoNotDisrupt(map[string]*node{"n1": blocked, "n2": managed}, nil, nil),
			blocks("Node n1"))
	})
}

func TestSingleReplicaThatMustMoveWarns(t *testing.T) {
	single := map[workload]controllerSummary{{"Deployment", "shop", "web"}: {replicas: 1}}
	requireFindings(t, checkSingleReplicas(single, webPods(1, forced)),
		warns("Deployment shop/web: it has one replica"))
	requireFindings(t, checkSingleReplicas(single, webPods(1, staying)))
	requireFindings(t, checkSingleReplicas(single, webPods(1, ownedBy("StatefulSet"))))
}

func TestTaskAndFargateBarePodsWarn(t *testing.T) {
	requireFindings(t, checkBarePods(webPods(1, bare, forced)))
	requireFindings(t, checkBarePods(webPods(1, bare, onNodeKind(plan.FargateNode))), warns("old kubelet"))
	requireFindings(t, checkBarePods(webPods(1, bare, staying)))
	requireFindings(t, checkBarePods(webPods(1)))
	requireFindings(t, checkBarePods(webPods(1, bare, func(p *pod) { p.taskRunner = "Airflow" })),
		warns("Namespace shop: it has tasks of Airflow"))
}
