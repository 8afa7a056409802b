package preflight

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
)

func TestBudgetBlockerSaysWhatAWaiverDoesAndWhatGetsTheRollThrough(t *testing.T) {
	const stalls = "a waiver only skips this check: the budget still refuses the eviction, " +
		"so the drain stalls and the step fails"
	strict := []budget{budgetOf(newBudget("web", "1", ""))}
	selfManaged := func(p *pod) { p.node.Kind, p.node.Group = plan.SelfManagedNode, "" }
	for name, test := range map[string]struct {
		budgets []budget
		pods    []pod
		scope   plan.PreflightScope
		// force is the group that may be forced, if any.
		force, waiver string
	}{
		"a managed group": {strict, webPods(1), plan.PreflightScope{}, "web", stalls},
		"a self-managed group": {
			strict, webPods(1, selfManaged), plan.PreflightScope{ScalingGroups: map[string][]string{"asg": {"n1"}}},
			"asg", stalls,
		},
		"a retired group": {strict, webPods(1), plan.PreflightScope{Retired: []string{"web"}}, "", stalls},
		"a stateful pod":  {strict, webPods(1, ownedBy("StatefulSet")), plan.PreflightScope{}, "", stalls},
		"two budgets": {
			append(strict, budgetOf(newBudget("web2", "", "1"))), webPods(1), plan.PreflightScope{}, "web", stalls,
		},
		"Karpenter": {strict, webPods(1, onNodeKind(plan.KarpenterNode)), plan.PreflightScope{}, "", stalls},
		"a grace period": {
			strict, webPods(1, onNodeKind(plan.KarpenterNode), inPool), plan.PreflightScope{}, "",
			"the budget still refuses the eviction, and the pod is deleted when the grace period ends",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, waivers := range [][]string{nil, {":PodDisruptionBudget shop/web"}} {
				findings := report(checkBudgets(test.budgets, test.pods, oneHour, test.scope), waivers)
				finding := findings[0]
				if waivers != nil {
					finding = findings[len(findings)-1] // Waived findings come last.
				}
				require.Equal(t, waivers != nil, finding.Waived)
				require.Contains(t, finding.Fix, "add a replica or lower minAvailable")
				require.True(t, strings.HasSuffix(finding.Fix, test.waiver), finding.Fix)
				require.Equal(t, 1, strings.Count(finding.Fix, "a waiver"))
				if test.force == "" {
					require.NotContains(t, finding.Fix, "force")
					continue
				}
				require.Contains(t, finding.Fix, "--force-node-group "+test.force)
				require.Contains(t, finding.Fix, "force: true")
			}
		})
	}
}

func TestBudgetWarningDoesNotMentionWaivers(t *testing.T) {
	pods := append(webPods(1), webPods(1, pending)...)
	findings := checkBudgets([]budget{budgetOf(newBudget("web", "1", ""))}, pods, nil, plan.PreflightScope{})
	requireFindings(t, findings, warns("for now"))
	require.NotContains(t, findings[0].Fix, "waiver")
}
