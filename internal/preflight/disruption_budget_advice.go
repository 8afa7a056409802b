package preflight

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/plan"
)

// operatorOf names the custom resource that owns a budget, if one does.
func operatorOf(owners []metav1.OwnerReference) string {
	for _, owner := range owners {
		if group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group; strings.Contains(group, ".") {
			return owner.Kind + " " + owner.Name
		}
	}
	return ""
}

// stateless is true of a pod that any other of its workload can replace.
func (p pod) stateless() bool {
	interchangeable := []string{"", "Deployment", "Rollout", "ReplicaSet", "ReplicationController", "Job", "CronJob"}
	for key, value := range p.labels {
		namesRole := strings.Contains(strings.ToLower(key), "role") || strings.HasSuffix(key, "component")
		if namesRole && slices.Contains([]string{"primary", "master", "leader"}, value) {
			return false
		}
	}
	return slices.Contains(interchangeable, p.owner.kind)
}

// handedOver is true if an operator guards the held pods with a budget of its own, and has a Ready replica for each
// to hand its work to. An operator that merely installs a Deployment with a budget moves no pod.
func (b budget) handedOver(held, covered, inNamespace []*pod) bool {
	return b.operator != "" && b.broken == "" && !slices.ContainsFunc(held, func(p *pod) bool {
		isReplica := func(other *pod) bool {
			related := other.owner == p.owner && p.owner != workload{} || slices.Contains(covered, other)
			return other != p && related && other.ready && !other.terminating
		}
		return p.stateless() || !slices.ContainsFunc(inNamespace, isReplica)
	})
}

// judgeHandover warns of a budget that its operator is expected to release.
func (a budgetAdvice) judgeHandover(b budget, held []*pod) plan.Finding {
	const expected = "it holds %s until the operator of %s hands over to a replica"
	if slices.ContainsFunc(held, func(p *pod) bool { return replacesItself(p.node.Kind) && a.grace.of(p.node) == "" }) {
		return find(plan.Warning, b.String(), "once the control plane has moved, cordon the node or switch over with the operator",
			expected+", and until then Karpenter does not begin to replace the node", podNames(held), b.operator)
	}
	return find(plan.Warning, b.String(), "if the drain waits for it, switch over with the operator",
		expected+", which it should do when the node is drained%s", podNames(held), b.operator, a.overridden(held))
}

// budgetAdvice knows what becomes of pods that a budget holds, and what may be done about it.
type budgetAdvice struct {
	grace gracePeriods
	scope plan.Reach
	// neverForce has the groups that cannot be forced, and those where a budget guards what may be a database's primary.
	neverForce sets.Set[string]
}

// overridden is a clause for the held pods that a grace period ends in spite of their budget. It is empty if there are none.
func (a budgetAdvice) overridden(held []*pod) string {
	var period string
	var deleted []*pod
	for _, p := range held {
		if own := a.grace.of(p.node); own != "" {
			period, deleted = cmp.Or(period, own), append(deleted, p)
		}
	}
	if period == "" {
		return ""
	}
	return "; the node is replaced all the same, and " + period + " ends with the deletion of " + podNames(deleted) + ", budget or not"
}

// orForce returns a clause that offers --force-node-group. It is empty unless forcing would free every pod, and would
// kill none that may be a database's primary.
func (a budgetAdvice) orForce(blocked []*pod) string {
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
	if slices.ContainsFunc(covered, func(p *pod) bool { return p.heldByBudgets() && a.grace.of(p.node) == "" }) {
		return note + ", so the drain stalls and the step fails"
	}
	return note + ", and the pod is deleted when the grace period ends"
}
