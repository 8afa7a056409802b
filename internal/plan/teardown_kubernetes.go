package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// RestoreMark is the label on each object that a teardown has changed, and the annotation with the merge patch that
// undoes the change.
const RestoreMark = spec.TagPrefix + "restore"

// AllowRecreationCommand removes DenyRecreation's policy.
const AllowRecreationCommand = "kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy " + guard.TeardownPolicyName

// restoreCommand returns a shell command that applies the restore patch of each object of some kinds.
func restoreCommand(kinds []string) string {
	list := `{range .items[*]}{.metadata.name} -n={.metadata.namespace} {.metadata.annotations.` +
		strings.ReplaceAll(RestoreMark, ".", `\.`) + `}{"\n"}{end}`
	return fmt.Sprintf(`for kind in %s; do kubectl get "$kind" -A -l %s -o jsonpath='%s' | `+
		`while read -r name space patch; do kubectl patch "$kind" "$name" "$space" --type merge -p "$patch"; done; done`,
		strings.Join(kinds, " "), RestoreMark, list)
}

// planKubernetes plans the cleanup inside the cluster.
func (t *teardownPlanner) planKubernetes() {
	r := t.state
	t.Teardown.Restore = restoreCommand(r.Changed)
	t.planVolumeProtection()
	var suspended []Field
	for _, ref := range r.Reconcilers {
		suspended = append(suspended, Field{Path: ref.String(), From: "reconciling", To: "suspended, and set not to cascade"})
	}
	t.Add(SuspendGitOps.New(Resource{}, struct{}{}, Change{Title: "Suspend Argo CD and Flux"}.With(suspended, maxTeardownFields)))
	t.planLoadBalancers()
	t.planDNS()

	var denied []string
	if t.planVolumes() {
		denied = append(denied, "PersistentVolumeClaim")
	}
	items := t.itemsToRemove()
	denied = append(denied, t.planFinalized(items)...)
	t.planItems(items)
	t.planDenyRecreation(denied)
	if r.HasKarpenter {
		change := oneWayChange("Delete Karpenter's nodes, whatever their disruption budgets").With([]Field{
			{Path: "Karpenter's dnsPolicy, if CoreDNS runs only on these nodes", From: "ClusterFirst", To: "Default"},
			{Path: "failurePolicy of each webhook that is left with no pod", From: "Fail", To: "Ignore"},
		}, maxTeardownFields)
		t.Add(DeleteKarpenterNodes.New(Resource{}, struct{}{}, change).Deleting(NewDeletes(r.Karpenter, guard.KarpenterNodes)))
	}
	tagging := Tagging{ARN: r.Cluster.ARN, Tags: map[string]string{CleanedTag: "true"}}
	t.Add(MarkCleaned.New(ThisCluster, tagging, Change{Title: "Check that nothing came back, and tag the cluster as cleaned"}))
	if t.options.StripFinalizers {
		t.Findingf(Warning, "finalizers", "stripFinalizers", "leave it out, unless you know what is stuck",
			"finalizers that do not clear will be taken off, and whatever they guard may leak")
	}
}

func (t *teardownPlanner) planDenyRecreation(more []string) {
	more = slices.Compact(slices.Sorted(slices.Values(more)))
	denied := "denies new load balancers, node pools and disruption budgets"
	fields := []Field{{Path: "ValidatingAdmissionPolicy " + guard.TeardownPolicyName, To: denied}}
	for _, kind := range more {
		fields = append(fields, Field{Path: kind, To: "denied too"})
	}
	change := Change{Title: "Stop operators and other clusters from recreating deleted objects"}
	t.Add(DenyRecreation.New(Resource{}, more, change.With(fields, maxTeardownFields)))
}

func (t *teardownPlanner) planLoadBalancers() {
	var deletions []guard.Deletion
	for _, owner := range t.state.Exposed {
		deletions = append(deletions, owner.Deletes...)
	}
	var ids Balancers
	for _, balancer := range t.state.loadBalancersInUse() {
		ids = append(ids, balancer.ID)
	}
	change := oneWayChange("Delete Ingresses, Gateways and LoadBalancer Services")
	t.Add(DeleteLoadBalancers.New(Resource{}, ids, change).Deleting(NewDeletes(deletions, guard.Solvers, guard.ControllerMade)))
}

// loadBalancersInUse returns the load balancers to delete that still belong to an object in the cluster.
func (r Remains) loadBalancersInUse() []Asset {
	return slices.DeleteFunc(r.Balancers(), func(a Asset) bool { return !slices.Contains(r.DNS.Hosts, DNSName(a.Name)) })
}
