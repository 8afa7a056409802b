package preflight

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestSurgeWarnsOnlyIfOneBatchCanTakeAllReadyPods(t *testing.T) {
	nodes := map[string]*node{"own-0": {Node: plan.Node{Name: "own-0", Kind: plan.SelfManagedNode}}}
	for _, group := range []string{"a", "b", "slow"} {
		for i := range 9 {
			name := fmt.Sprint(group, "-", i)
			nodes[name] = &node{Node: plan.Node{Name: name, Kind: plan.ManagedNode, Group: group}}
		}
	}
	on := func(names ...string) []pod {
		pods := webPods(len(names))
		for i, name := range names {
			pods[i].node, pods[i].recreatable = nodes[name], true
		}
		return pods
	}
	oneUnready, jobs := on("a-0", "a-1", "a-2", "slow-0"), on("a-0", "a-1")
	oneUnready[3].ready = false
	jobs[0].recreatable, jobs[1].recreatable = false, false
	budgetIn := func(namespace string) []budget {
		return []budget{{workload: workload{namespace: namespace}, selector: labels.Everything()}}
	}
	for name, test := range map[string]struct {
		pods     []pod
		budgets  []budget
		parallel int
		want     expected
	}{
		"within a batch":       {pods: on("a-0", "a-1", "a-2"), want: warns("on 3 nodes of node group a")},
		"but for one unready":  {pods: oneUnready, want: warns("or lower --max-surge")},
		"on more nodes":        {pods: on("a-0", "a-1", "a-2", "a-3")},
		"one replica":          {pods: on("a-0")},
		"a Job":                {pods: jobs},
		"with a budget":        {pods: on("a-0", "a-1"), budgets: budgetIn("shop")},
		"another's budget":     {pods: on("a-0", "a-1"), budgets: budgetIn("other"), want: warns("shop/web")},
		"in two groups":        {pods: on("a-0", "b-0")},
		"that roll together":   {pods: on("a-0", "b-0"), parallel: 2, want: warns("node groups a, b")},
		"partly self-managed":  {pods: on("a-0", "own-0"), parallel: 2},
		"a group at one":       {pods: on("slow-0", "slow-0")},
		"both on the one node": {pods: on("a-0", "a-0"), want: warns("on 1 node of")},
	} {
		t.Run(name, func(t *testing.T) {
			scope := plan.PreflightScope{
				Surges:            map[string]api.Surge{"a": api.SurgePercent(33), "b": 3, "slow": 1, "own": 5},
				MaxParallelGroups: test.parallel,
			}
			requireFindings(t, checkSurgeOutages(scope, nodes, test.pods, test.budgets), test.want)
		})
	}
}

func TestSurgeOutageNeedsAManagedGroupAboveOne(t *testing.T) {
	scope := plan.PreflightScope{
		Surges: map[string]api.Surge{"web": 1, "own": 5}, ScalingGroups: map[string][]string{"own": nil},
	}
	require.False(t, surgeOutageCheck.applies(scope))
	scope.Surges["web"] = 2
	require.True(t, surgeOutageCheck.applies(scope))
}
