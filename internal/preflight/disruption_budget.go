package preflight

import (
	"context"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var disruptionBudgetCheck = check{
	name: "disruption-budget", applies: drainsNodes,
	permissions: "to list nodes, pods, deployments, statefulsets, poddisruptionbudgets and nodepools",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		budgets, err := s.budgets()
		if err != nil || len(budgets) == 0 {
			return nil, err
		}
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		grace, err := s.readGracePeriods()
		if err != nil {
			return nil, err
		}
		findings := checkBudgets(budgets, pods, grace, s.Scope)
		budgets = slices.Clone(budgets) // Other checks share the list, and the sizes are set below.
		short := budgetsNeedingMorePods(budgets, findings)
		if len(short) == 0 {
			return findings, nil
		}
		if err := s.sizeBudgets(ctx, short, pods); err != nil {
			return findings, err
		}
		return checkBudgets(budgets, pods, grace, s.Scope), nil
	},
}

// budgetsNeedingMorePods returns the blocking budgets that one more pod might unblock.
func budgetsNeedingMorePods(budgets []budget, findings []api.Finding) (short []*budget) {
	for i, b := range budgets {
		if !b.dependsOnScale() && slices.ContainsFunc(findings, func(f api.Finding) bool {
			return f.Severity == api.SeverityBlocker && f.Object == b.String()
		}) {
			short = append(short, &budgets[i])
		}
	}
	return short
}

// budget is a summary of a PodDisruptionBudget.
type budget struct {
	workload
	selector                     labels.Selector
	minAvailable, maxUnavailable *intstr.IntOrString
	// expectedPods is from its status.
	expectedPods int
	// disruptionsAllowed is from its status.
	disruptionsAllowed int
	// size is how many pods it covers outside a rollout. It is zero until sizeBudgets sets it.
	size int
	// syncError is why the disruption controller cannot count its pods. It then allows no eviction.
	syncError     string
	evictsUnready bool
	// operator is the custom resource that owns it, if any.
	operator string
}

func budgetOf(b *policyv1.PodDisruptionBudget) budget {
	summary := budget{
		workload: workload{"PodDisruptionBudget", b.Namespace, b.Name}, selector: selectorOf(b.Spec.Selector),
		minAvailable: b.Spec.MinAvailable, maxUnavailable: b.Spec.MaxUnavailable,
		expectedPods: int(b.Status.ExpectedPods),
		evictsUnready: b.Spec.UnhealthyPodEvictionPolicy != nil &&
			*b.Spec.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow,
		operator: operatorOf(b.OwnerReferences), disruptionsAllowed: int(b.Status.DisruptionsAllowed),
	}
	if c := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition); c != nil &&
		c.Reason == policyv1.SyncFailedReason {
		summary.syncError = asClause(c.Message)
	}
	return summary
}

// selectorOf parses a label selector. A nil or invalid one matches nothing, as in the API server.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// checkBudgets returns a finding for each budget that would block or delay the eviction of a pod that must move.
func checkBudgets(budgets []budget, pods []pod, grace gracePeriods, scope plan.PreflightScope) []api.Finding {
	advice := budgetAdvice{grace: grace, scope: scope, neverForce: sets.New(scope.Retired...)}
	inNamespace := map[string][]*pod{}
	for i := range pods {
		inNamespace[pods[i].namespace] = append(inNamespace[pods[i].namespace], &pods[i])
	}
	covered := make([][]*pod, len(budgets))
	coveredBy := map[*pod][]string{}
	for i, b := range budgets {
		for _, p := range inNamespace[b.namespace] {
			if b.selector.Matches(p.labels) {
				covered[i] = append(covered[i], p)
				coveredBy[p] = append(coveredBy[p], b.name)
				if p.isSubjectToBudgets() && !p.isStateless() {
					advice.neverForce.Insert(scope.GroupOf(p.node.Node))
				}
			}
		}
	}
	var findings []api.Finding
	for i, b := range budgets {
		found := slices.Concat(b.check(covered[i], inNamespace[b.namespace], advice),
			b.checkOverlap(covered[i], coveredBy, advice))
		// The report merges a budget's findings into one, so only the last says what a waiver does.
		if last := len(found) - 1; last >= 0 && found[last].Severity == api.SeverityBlocker {
			found[last].Fix += "; " + advice.waiverNote(covered[i])
		}
		findings = append(findings, found...)
	}
	return findings
}

// isSubjectToBudgets reports whether the pod's budgets are consulted before it leaves its node.
func (p pod) isSubjectToBudgets() bool { return p.willBeEvicted() && !p.isIgnoredByKarpenter() }

// check returns a blocker if the budget can never allow an eviction, and a warning if it allows none right now.
func (b budget) check(covered, inNamespace []*pod, advice budgetAdvice) []api.Finding {
	blocked := slices.DeleteFunc(slices.Clone(covered), func(p *pod) bool {
		return !p.isSubjectToBudgets() || b.evictsUnready && !p.ready
	})
	if len(blocked) == 0 {
		return nil
	}
	// The pods are counted here because the budget's status lags, and counts those that have finished.
	var expected, ready int
	for _, p := range covered {
		// A StatefulSet or an operator waits for a pod to be gone before it creates the replacement.
		if !p.terminating || !p.isStateless() {
			expected++
		}
		if p.ready && !p.terminating {
			ready++
		}
	}
	expected = max(expected, b.size)
	if b.dependsOnScale() {
		expected = max(expected, b.expectedPods)
	}
	if why, fix := b.whyNeverAllows(covered, expected); why != "" {
		if b.operatorWillFailOver(blocked, covered, inNamespace) {
			return []api.Finding{advice.failoverWarning(b, blocked)}
		}
		if b.operator != "" {
			fix = "add a replica to " + b.operator +
				", or relax the budget there, since its operator would undo an edit"
		}
		return []api.Finding{newFinding(api.SeverityBlocker, b.String(), fix+advice.forceClause(blocked),
			"%s, so it never allows the eviction of %s%s", why, podNames(blocked), advice.gracePeriodClause(blocked))}
	}
	if needed := b.minReady(expected); ready <= needed {
		return []api.Finding{newFinding(api.SeverityWarning, b.String(),
			"fix the pods that are not Ready, or the drain will wait for them",
			"it needs %d of %d pods Ready and has %d, so for now it blocks the eviction of %s%s", needed, expected,
			ready, podNames(blocked), advice.gracePeriodClause(blocked))}
	}
	return nil
}

// dependsOnScale reports whether the budget is computed from its workloads' replica counts, as all are except an
// integer minAvailable.
func (b budget) dependsOnScale() bool {
	return b.minAvailable == nil || b.minAvailable.Type == intstr.String
}

// minReady returns how many of the expected pods must stay Ready. The API server has validated the values.
func (b budget) minReady(expected int) int {
	if b.minAvailable == nil && b.maxUnavailable == nil {
		return expected
	}
	if b.minAvailable != nil {
		needed, _ := intstr.GetScaledValueFromIntOrPercent(b.minAvailable, expected, true)
		return needed
	}
	spare, _ := intstr.GetScaledValueFromIntOrPercent(b.maxUnavailable, expected, true)
	return expected - spare
}

// whyNeverAllows returns why the budget can never allow an eviction, and the fix. Both are empty if it can.
func (b budget) whyNeverAllows(covered []*pod, expected int) (why, fix string) {
	switch {
	case b.minAvailable == nil && b.maxUnavailable == nil:
		return "it sets neither minAvailable nor maxUnavailable", "set maxUnavailable to 1"
	case b.minReady(expected) >= expected && b.minAvailable == nil:
		return fmt.Sprintf("maxUnavailable is %s", b.maxUnavailable), "raise maxUnavailable"
	case b.minReady(expected) >= expected && b.minAvailable.String() == "100%":
		return "minAvailable is 100%", "lower minAvailable"
	case b.minReady(expected) >= expected:
		return fmt.Sprintf("minAvailable is %s with %s", b.minAvailable,
			text.Count(expected, "pod")), "add a replica or lower minAvailable"
	case b.syncError != "":
		return fmt.Sprintf("its pods cannot be counted (%s)",
			b.syncError), "set minAvailable to an integer, and remove maxUnavailable"
	case b.dependsOnScale() && !slices.ContainsFunc(covered, func(p *pod) bool { return p.owner != workload{} }):
		return "its pods have no controller whose replicas it could count",
			"set minAvailable to an integer, and remove maxUnavailable"
	}
	return "", ""
}

// checkOverlap returns a blocker if another budget covers one of its pods, since the eviction API refuses such a pod.
func (b budget) checkOverlap(covered []*pod, coveredBy map[*pod][]string, advice budgetAdvice) []api.Finding {
	var shared []*pod
	var others []string
	for _, p := range covered {
		if p.isSubjectToBudgets() && len(coveredBy[p]) > 1 {
			shared = append(shared, p)
			others = append(others, coveredBy[p]...)
		}
	}
	if len(shared) == 0 {
		return nil
	}
	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(name string) bool { return name == b.name })
	return []api.Finding{newFinding(api.SeverityBlocker, b.String(),
		"change the selectors so that only one budget covers each pod"+advice.forceClause(shared),
		"it shares %s with %s, and a pod under two budgets cannot be evicted%s",
		podNames(shared), listNames("budget", others), advice.gracePeriodClause(shared))}
}
