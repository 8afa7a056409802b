package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func tolerating(tolerations ...corev1.Toleration) func(*pod) {
	return func(p *pod) { p.tolerations = tolerations }
}

func inPool(p *pod) { p.node.Pool = "spot" }

var (
	toleratingAll = tolerating(corev1.Toleration{Operator: corev1.TolerationOpExists})
	oneHour       = gracePeriods{"spot": "1h"}
)

func TestCordonTolerationSeverityDependsOnWhoDrains(t *testing.T) {
	const exists = corev1.TolerationOpExists
	onlyCordon := tolerating(corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: exists})
	// What EKS's CoreDNS and CSI controllers have, and what the API server gives every pod.
	addon := tolerating(
		corev1.Toleration{Key: "CriticalAddonsOnly", Operator: exists},
		corev1.Toleration{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule},
		corev1.Toleration{Operator: exists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))},
		corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: exists, Effect: corev1.TaintEffectNoExecute},
	)
	for name, test := range map[string]struct {
		pods  []pod
		scope plan.PreflightScope
		want  expected
	}{
		"EKS's roll": {
			pods: webPods(2, toleratingAll), want: blocks("roll of node group web then fails with PodEvictionFailure"),
		},
		"every NoSchedule": {
			pods: webPods(1, tolerating(corev1.Toleration{Operator: exists, Effect: "NoSchedule"})),
			want: blocks("cordon"),
		},
		"the cordon by its key": {pods: webPods(1, onlyCordon), want: blocks("cordon")},
		"a Job":                 {pods: webPods(1, toleratingAll, ownedBy("Job")), want: warns("until it finishes")},
		"a self-managed roll": {
			pods: webPods(1, toleratingAll, onNodeKind(plan.SelfManagedNode)), want: warns("eksflow then terminates"),
		},
		"a retired group": {
			webPods(1, toleratingAll), plan.PreflightScope{Retired: []string{"web"}}, warns("eksflow then terminates"),
		},
		"an AL2 group": {
			webPods(1, toleratingAll), plan.PreflightScope{After: plan.ComputeChanges{Leaving: []string{"web"}}},
			warns("eksflow then"),
		},
		"Karpenter": {
			pods: webPods(1, toleratingAll, onNodeKind(plan.KarpenterNode)),
			want: warns("Karpenter does not evict its pods"),
		},
		"Karpenter, no cordon": {pods: webPods(1, onlyCordon, onNodeKind(plan.KarpenterNode))},
		"Fargate": {pods: webPods(1, toleratingAll, onNodeKind(plan.FargateNode), func(p *pod) {
			p.recreatable = true
		})},
		"an add-on": {
			pods: append(webPods(1, addon), webPods(1, addon, onNodeKind(plan.KarpenterNode))...),
		},
		"a DaemonSet":       {pods: webPods(1, toleratingAll, ownedBy("DaemonSet"))},
		"a bare pod":        {pods: webPods(1, toleratingAll, bare)},
		"a forced group":    {pods: webPods(1, toleratingAll, forced)},
		"a node that stays": {pods: webPods(1, toleratingAll, staying)},
	} {
		t.Run(name, func(t *testing.T) { requireFindings(t, checkTolerations(test.pods, test.scope), test.want) })
	}
	t.Run("Karpenter does not ask its budget", func(t *testing.T) {
		requireFindings(t,
			checkBudgets([]budget{budgetOf(newBudget("web", "1", ""))},
				webPods(1, toleratingAll, onNodeKind(plan.KarpenterNode)), nil, plan.PreflightScope{}))
	})
}

// dbPod returns a pod of a CloudNativePG cluster.
func dbPod(role string, changes ...func(*pod)) pod {
	p := webPods(1, changes...)[0]
	p.name = "db-" + role
	p.owner = workload{"Cluster", "shop", "db"}
	p.labels = labels.Set{"cnpg.io/instanceRole": role}
	return p
}

func TestOperatorsBudgetWarnsWhereItHasAReplica(t *testing.T) {
	owner := []metav1.OwnerReference{{APIVersion: "postgresql.cnpg.io/v1", Kind: "Cluster", Name: "db"}}
	onPrimary := func(owners []metav1.OwnerReference) budget {
		b := newBudget("db-primary", "1", "")
		b.OwnerReferences = owners
		b.Spec.Selector.MatchLabels = labels.Set{"cnpg.io/instanceRole": "primary"}
		return budgetOf(b)
	}
	onAll := newBudget("web", "", "0")
	onAll.OwnerReferences = owner
	primary := dbPod("primary")
	replica := dbPod("replica", staying)
	karpenter := onNodeKind(plan.KarpenterNode)
	for name, test := range map[string]struct {
		budget budget
		pods   []pod
		want   expected
	}{
		"a replica": {
			onPrimary(owner), []pod{primary, replica},
			warns("until the operator of Cluster db fails over to a replica"),
		},
		"no replica":           {onPrimary(owner), append(webPods(2), primary), blocks("add a replica to Cluster db")},
		"a replica that fails": {onPrimary(owner), []pod{primary, dbPod("replica", unready)}, blocks("never allows")},
		"no operator":          {onPrimary(nil), []pod{primary, replica}, blocks("never allows")},
		"on Karpenter": {
			onPrimary(owner), []pod{dbPod("primary", karpenter), replica}, warns("Karpenter does not begin"),
		},
		"with a grace period": {
			onPrimary(owner), []pod{dbPod("primary", karpenter, inPool), replica}, warns("deletes pod shop/db-primary"),
		},
		"brokers": {budgetOf(onAll), webPods(3, ownedBy("StrimziPodSet")), warns("fails over")},
	} {
		t.Run(name, func(t *testing.T) {
			findings := checkBudgets([]budget{test.budget}, test.pods, oneHour, plan.PreflightScope{})
			requireFindings(t, findings, test.want)
			require.NotContains(t, findings[0].Fix, "force")
		})
	}
	t.Run("a Deployment that an operator installed", func(t *testing.T) {
		requireFindings(t, checkBudgets([]budget{budgetOf(onAll)}, webPods(2), nil, plan.PreflightScope{}),
			blocks("maxUnavailable is 0"))
	})
	t.Run("force is not advised for a primary's neighbour", func(t *testing.T) {
		findings := checkBudgets([]budget{budgetOf(newBudget("web", "1", "")), onPrimary(owner)},
			append(webPods(1), primary, replica), nil, plan.PreflightScope{})
		requireFindings(t, findings, warns("fails over"), blocks("shop/web-0"))
		require.NotContains(t, findings[0].Fix+findings[1].Fix, "force")
	})
}

func TestGracePeriodOverridesBudgetsAndDoNotDisrupt(t *testing.T) {
	protected := func(p *pod) { p.doNotDisrupt = "true" }
	karpenter := onNodeKind(plan.KarpenterNode)
	const deleted = "its pod is deleted when NodePool spot's terminationGracePeriod of 1h ends"
	requireFindings(t, checkDoNotDisrupt(nil, webPods(1, protected, karpenter, inPool), oneHour),
		blocks("only delays the replacement of node n1: "+deleted))
	requireFindings(t, checkDoNotDisrupt(nil, webPods(1, protected, karpenter, inPool, ownedBy("Job")), oneHour),
		warns(deleted))
	requireFindings(t, checkDoNotDisrupt(nil, webPods(1, protected, karpenter), oneHour),
		blocks("prevents the replacement"))
	requireFindings(t, checkDoNotDisrupt(nil, webPods(1, protected, onNodeKind(plan.AutoModeNode)), nil),
		blocks("default terminationGracePeriod of 24h"))

	strict := []budget{budgetOf(newBudget("web", "1", ""))}
	requireFindings(t, checkBudgets(strict, webPods(1, karpenter, inPool), oneHour, plan.PreflightScope{}),
		blocks("deletes pod shop/web-0 when NodePool spot's terminationGracePeriod of 1h ends"))
	require.NotContains(t, checkBudgets(strict, webPods(1, karpenter), oneHour, plan.PreflightScope{})[0].Message,
		"terminationGracePeriod")
}

func TestPodsThatCannotLeaveADeletedProfileAreFound(t *testing.T) {
	onApps := func(p *pod) { p.labels[kube.FargateProfileLabel], p.recreatable = "apps", true }
	selecting := func(name string) []api.FargateProfile {
		profile := api.FargateProfile{Name: name}
		profile.Selectors = []api.FargateSelector{{Namespace: "shop"}}
		return []api.FargateProfile{profile}
	}
	deleted := []string{"apps"}
	one := []budget{budgetOf(newBudget("web", "", "1"))}
	requireFindings(t, checkProfilePods(webPods(2, onApps), one, selecting("9-apps"), deleted))
	requireFindings(t, checkProfilePods(webPods(2, onApps), one, nil, []string{"other"}))
	requireFindings(t, checkProfilePods(webPods(2, onApps), one, selecting("later"), deleted),
		blocks("at once with Fargate profile apps, which violates budget web"))
	requireFindings(t, checkProfilePods(webPods(1, onApps), one, nil, deleted),
		warns("no profile with an earlier name"))
	task := webPods(1, onApps, ownedBy("Workflow"), func(p *pod) { p.recreatable = false })
	requireFindings(t, checkProfilePods(task, nil, selecting("9-apps"), deleted),
		warns("Workflow shop/web: eksflow does not know"))
}

func TestBudgetIsCheckedAgainstDesiredReplicas(t *testing.T) {
	for wanted, want := range map[int]expected{
		2: blocks("with 2 pods"), 3: warns("it needs 2 of 3 pods Ready and has 2"),
	} {
		b := budgetOf(newBudget("web", "2", ""))
		size, exact := b.sizeByOwners(webPods(2), map[workload]controllerSummary{
			{"Deployment", "shop", "web"}: {replicas: wanted},
		})
		require.True(t, exact)
		b.size = size
		requireFindings(t, checkBudgets([]budget{b}, webPods(2), nil, plan.PreflightScope{}), want)
	}
	b := budgetOf(newBudget("web", "2", ""))
	_, exact := b.sizeByOwners(webPods(2, ownedBy("Cluster")), nil)
	require.False(t, exact)
	requireFindings(t,
		checkBudgets([]budget{b},
			append(webPods(2, ownedBy("Cluster")), webPods(1, ownedBy("Cluster"), terminating)...), nil,
			plan.PreflightScope{}), warns("for now"))
}
