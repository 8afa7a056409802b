package teardown

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// RestoreKey is the label on each object that a teardown has changed, and the annotation with the merge patch that
// undoes the change.
const RestoreKey = spec.TagPrefix + "restore"

// AllowRecreationCommand removes DenyRecreation's policy.
const AllowRecreationCommand = "kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy " +
	guard.TeardownPolicyName

// restoreCommand returns a shell command that applies the restore patch of each object of some kinds.
func restoreCommand(kinds []string) string {
	list := `{range .items[*]}{.metadata.name} -n={.metadata.namespace} {.metadata.annotations.` +
		strings.ReplaceAll(RestoreKey, ".", `\.`) + `}{"\n"}{end}`
	return fmt.Sprintf(`for kind in %s; do kubectl get "$kind" -A -l %s -o jsonpath='%s' | `+
		`while read -r name space patch; do kubectl patch "$kind" "$name" "$space" --type merge -p "$patch"; `+
		`done; done`,
		strings.Join(kinds, " "), RestoreKey, list)
}

// planKubernetes plans the cleanup inside the cluster.
func (t *planner) planKubernetes() {
	r := t.state
	t.Teardown.Restore = restoreCommand(r.RestorableKinds)
	t.planVolumeProtection()
	var suspended []api.FieldChange
	for _, ref := range r.Reconcilers {
		suspended = append(suspended, api.FieldChange{
			Path: ref.String(), From: "reconciling", To: "suspended, and set not to cascade",
		})
	}
	t.Add(SuspendGitOps.New(api.Resource{}, struct{}{},
		plan.WithFields(api.Change{Title: "Suspend Argo CD and Flux"}, suspended, maxFields)))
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
		change := plan.WithFields(oneWayChange("Delete Karpenter's nodes, whatever their disruption budgets"),
			[]api.FieldChange{
				{
					Path: "Karpenter's dnsPolicy, if CoreDNS runs only on these nodes", From: "ClusterFirst",
					To: "Default",
				},
				{Path: "failurePolicy of each webhook that is left with no pod", From: "Fail", To: "Ignore"},
			}, maxFields)
		t.Add(plan.WithDeletes(DeleteKarpenterNodes.New(api.Resource{}, struct{}{}, change),
			plan.NewDeletes(r.Karpenter, guard.KarpenterNodes)))
	}
	tagging := plan.TagIntent{ARN: r.Cluster.ARN, Tags: map[string]string{CleanedTag: "true"}}
	t.Add(MarkCleaned.New(plan.ThisCluster, tagging, api.Change{
		Title: "Check that nothing came back, and tag the cluster as cleaned",
	}))
	if t.options.StripFinalizers {
		t.Findingf(api.SeverityWarning, "finalizers", "stripFinalizers", "leave it out, unless you know what is stuck",
			"finalizers that do not clear will be taken off, and whatever they guard may leak")
	}
}

func (t *planner) planDenyRecreation(more []string) {
	more = slices.Compact(slices.Sorted(slices.Values(more)))
	denied := "denies new load balancers, node pools and disruption budgets"
	fields := []api.FieldChange{{Path: "ValidatingAdmissionPolicy " + guard.TeardownPolicyName, To: denied}}
	for _, kind := range more {
		fields = append(fields, api.FieldChange{Path: kind, To: "denied too"})
	}
	change := api.Change{Title: "Stop operators and other clusters from recreating deleted objects"}
	t.Add(DenyRecreation.New(api.Resource{}, more, plan.WithFields(change, fields, maxFields)))
}

func (t *planner) planLoadBalancers() {
	var deletions []api.Deletion
	for _, owner := range t.state.LoadBalancerOwners {
		deletions = append(deletions, owner.Deletes...)
	}
	var ids LoadBalancerIDs
	for _, balancer := range t.state.loadBalancersInUse() {
		ids = append(ids, balancer.ID)
	}
	change := oneWayChange("Delete Ingresses, Gateways and LoadBalancer Services")
	t.Add(plan.WithDeletes(DeleteLoadBalancers.New(api.Resource{}, ids, change),
		plan.NewDeletes(deletions, guard.ACMESolvers, guard.ControllerCreated)))
}

// loadBalancersInUse returns the load balancers to delete that still belong to an object in the cluster.
func (r State) loadBalancersInUse() []AWSResource {
	return slices.DeleteFunc(r.LoadBalancers(), func(a AWSResource) bool {
		return !slices.Contains(r.DNS.Hosts, NormalizeDNSName(a.Name))
	})
}
