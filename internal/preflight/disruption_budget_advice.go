package preflight

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// operatorOf returns the kind and name of the custom resource that owns a budget, or "".
func operatorOf(owners []metav1.OwnerReference) string {
	for _, owner := range owners {
		if group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group; strings.Contains(group, ".") {
			return owner.Kind + " " + owner.Name
		}
	}
	return ""
}

// isStateless reports whether any other pod of the same workload can take this one's place.
func (p pod) isStateless() bool {
	interchangeable := []string{"", "Deployment", "Rollout", "ReplicaSet", "ReplicationController", "Job", "CronJob"}
	for key, value := range p.labels {
		namesRole := strings.Contains(strings.ToLower(key), "role") || strings.HasSuffix(key, "component")
		if namesRole && slices.Contains([]string{"primary", "master", "leader"}, value) {
			return false
		}
	}
	return slices.Contains(interchangeable, p.owner.kind)
}

// operatorWillFailOver reports whether an operator owns the budget, and each blocked pod is stateful and has a Ready
// replica to fail over to. An operator that only installs a Deployment with a budget moves no pod.
func (b budget) operatorWillFailOver(blocked, covered, inNamespace []*pod) bool {
	return b.operator != "" && b.syncError == "" && !slices.ContainsFunc(blocked, func(p *pod) bool {
		isReplica := func(other *pod) bool {
			related := other.owner == p.owner && p.owner != workload{} || slices.Contains(covered, other)
			return other != p && related && other.ready && !other.terminating
		}
		return p.isStateless() || !slices.ContainsFunc(inNamespace, isReplica)
	})
}

// failoverWarning returns the warning for a budget that its operator is expected to release.
func (a budgetAdvice) failoverWarning(b budget, blocked []*pod) api.Finding {
	const expected = "it blocks the eviction of %s until the operator of %s fails over to a replica"
	if slices.ContainsFunc(blocked, func(p *pod) bool {
		return isReplacedByDrift(p.node.Kind) && a.grace.describe(p.node) == ""
	}) {
		return newFinding(api.SeverityWarning, b.String(),
			"once the control plane is upgraded, cordon the node or trigger a switchover with the operator",
			expected+", and until then Karpenter does not begin to replace the node", podNames(blocked), b.operator)
	}
	return newFinding(api.SeverityWarning, b.String(),
		"if the drain waits for it, trigger a switchover with the operator",
		expected+", which it should do when the node is drained%s", podNames(blocked), b.operator,
		a.gracePeriodClause(blocked))
}

// budgetAdvice words what will happen to the pods that a budget blocks, and what can be done about it.
type budgetAdvice struct {
	grace gracePeriods
	scope plan.PreflightScope
	// neverForce has the groups that cannot be forced, and those where a budget guards what may be a
	// database's primary.
	neverForce sets.Set[string]
}

// gracePeriodClause returns a clause about the blocked pods that are deleted anyway when a grace period ends, or "" if
// there are none.
func (a budgetAdvice) gracePeriodClause(blocked []*pod) string {
	var period string
	var deleted []*pod
	for _, p := range blocked {
		if own := a.grace.describe(p.node); own != "" {
			period = cmp.Or(period, own)
			deleted = append(deleted, p)
		}
	}
	if period == "" {
		return ""
	}
	return "; the node is replaced anyway, and despite the budget, Karpenter deletes " + podNames(deleted) + " when " +
		period + " ends"
}

// forceClause returns a clause that offers --force-node-group. It is empty unless forcing would free every pod, and
// would kill none that may be a database's primary.
func (a budgetAdvice) forceClause(blocked []*pod) string {
	var flags []string
	for _, p := range blocked {
		group := a.scope.GroupOf(p.node.Node)
		inGroup := group != "" && (p.node.Kind == plan.ManagedNode || p.node.Kind == plan.SelfManagedNode)
		if !inGroup || a.neverForce.Has(group) {
			return ""
		}
		flags = append(flags, "--force-node-group "+group)
	}
	slices.Sort(flags)
	return ", or accept the outage with " + strings.Join(slices.Compact(flags), " ") +
		" (for upgrade, rollback and resume; in a fleet file, force: true under nodeGroups)"
}

// waiverNote returns a clause that says what happens if the blocker is waived and the budget is left as it is. It goes
// in the fix, which is still shown once the finding is waived.
func (a budgetAdvice) waiverNote(covered []*pod) string {
	const note = "a waiver only skips this check: the budget still refuses the eviction"
	if slices.ContainsFunc(covered, func(p *pod) bool {
		return p.isSubjectToBudgets() && a.grace.describe(p.node) == ""
	}) {
		return note + ", so the drain stalls and the step fails"
	}
	return note + ", and the pod is deleted when the grace period ends"
}
