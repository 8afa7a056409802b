package teardown

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// EssentialWorkloads are the names, of workloads and images, of the software that nodes need to launch and terminate,
// and pods need to run.
var EssentialWorkloads = []string{
	"karpenter", "cluster-autoscaler", "aws-cluster-autoscaler", "coredns", "kube-dns", "node-local-dns",
	"kube-proxy", "aws-node",
	"cilium", "cilium-operator", "calico-node", "tigera-operator", "eks-pod-identity-agent",
}

// itemTeardown is what a teardown does with one of eksflow's items.
type itemTeardown struct {
	plan.InventoryItem
	// cascades has each object that is deleted, followed by its cascade.
	cascades   [][]api.Deletion
	keep       []api.ResourceRef
	keptFields []api.FieldChange
	// essential is set if nodes need it, and last if it is removed after Karpenter's nodes.
	essential, last bool
}

// itemsToRemove splits each item's objects into those that are deleted and those that are left to go with the cluster.
// Deleting the cluster runs no finalizer, and so deletes nothing outside it.
func (t *planner) itemsToRemove() (items []itemTeardown) {
	r := t.state
	needed := map[string]bool{}
	for _, record := range plan.InRemovalOrder(r.Inventory) {
		item := itemTeardown{InventoryItem: record, essential: slices.Contains(r.SystemPatches, record.ID)}
		for _, cascade := range splitCascades(record.Deletes) {
			root := cascade[0].ResourceRef
			item.essential = item.essential || t.isEssential(root)
			refused, holdsData := t.firstRefused(cascade)
			if !holdsData && !isKeptOnItemRemoval(root) {
				item.cascades = append(item.cascades, cascade)
				continue
			}
			item.keep = append(item.keep, root)
			if holdsData {
				item.keptFields = append(item.keptFields, api.FieldChange{
					Path: root.String(), To: keptReason(root, refused),
				})
			}
		}
		// An essential item's dependencies are removed after it, unless their own hooks need the nodes.
		hookNeedsNodes := r.HasKarpenter && slices.Contains(r.WithDeleteHooks, record.ID)
		item.last = item.essential || needed[record.Name] && !hookNeedsNodes
		for _, name := range record.DependsOn {
			needed[name] = needed[name] || item.last
		}
		items = append(items, item)
	}
	return items
}

// splitCascades splits a list of deletions at each direct deletion.
func splitCascades(deletions []api.Deletion) (cascades [][]api.Deletion) {
	for _, d := range deletions {
		if d.Via == "" || len(cascades) == 0 {
			cascades = append(cascades, nil)
		}
		cascades[len(cascades)-1] = append(cascades[len(cascades)-1], d)
	}
	return cascades
}

// isKeptOnItemRemoval reports whether a teardown leaves an object when it removes the object's item. Deleting a
// Namespace, a CRD or an ApplicationSet would only trigger other tools' finalizers, node pools have their own stage,
// and a CNI's resources keep pods on the network.
func isKeptOnItemRemoval(ref api.ResourceRef) bool {
	kinds := []string{
		"Namespace.", "CustomResourceDefinition.apiextensions.k8s.io", "ApplicationSet.argoproj.io",
		"NodeClass.eks.amazonaws.com",
	}
	groups := []string{
		"karpenter.sh", "karpenter.k8s.aws", "operator.tigera.io", "projectcalico.org", "crd.projectcalico.org",
		"cilium.io", "crd.k8s.amazonaws.com",
	}
	return slices.Contains(kinds, qualifiedKind(ref)) || slices.Contains(groups, ref.Group)
}

// isEssential reports whether an object is an essential workload, or a service account or role that is named after one.
func (t *planner) isEssential(ref api.ResourceRef) bool {
	if ref.Group != "rbac.authorization.k8s.io" && ref.Kind != "ServiceAccount" {
		return slices.Contains(t.state.Essential, ref)
	}
	return slices.ContainsFunc(t.state.Essential, func(workload api.ResourceRef) bool {
		return strings.HasPrefix(ref.Name, workload.Name)
	})
}

func keptReason(root api.ResourceRef, refused api.Deletion) string {
	switch {
	case refused.ResourceRef != root:
		return "kept, since its delete would also delete " + refused.String()
	case refused.Data != "":
		return "kept, since " + refused.Data
	}
	return "kept, since it may own something outside the cluster"
}

// planFinalized deletes custom resources before the items, since a file may not say which item is their controller. It
// returns the kinds that own external resources, which must not be recreated.
func (t *planner) planFinalized(items []itemTeardown) (kinds []string) {
	var deletions []api.Deletion
	var outside []api.ResourceRef
	for _, external := range t.state.External {
		if len(external.Deletes) == 0 {
			continue
		}
		deletions = append(deletions, external.Deletes...)
		outside = append(outside, external.Ref)
		kinds = append(kinds, qualifiedKind(external.Ref))
	}
	waves := [][]api.ResourceRef{outside}
	var definitions []api.ResourceRef
	for _, item := range items {
		var wave []api.ResourceRef
		for _, cascade := range item.cascades {
			root := cascade[0]
			switch {
			case slices.Contains(outside, root.ResourceRef):
				continue
			case isDefinition(root.ResourceRef):
				definitions = append(definitions, root.ResourceRef)
			case root.Data != "" && !builtInKind.MatchString(qualifiedKind(root.ResourceRef)):
				wave = append(wave, root.ResourceRef)
			default:
				continue
			}
			deletions = append(deletions, cascade...)
		}
		waves = append(waves, wave)
	}
	// A provider's package is its controller, so it is deleted after its configuration.
	for _, packages := range []bool{false, true} {
		waves = append(waves, slices.DeleteFunc(slices.Clone(definitions), func(ref api.ResourceRef) bool {
			return (ref.Group == "pkg.crossplane.io") != packages
		}))
	}
	waves = slices.DeleteFunc(waves, func(wave []api.ResourceRef) bool { return len(wave) == 0 })
	if len(waves) > 0 {
		change := oneWayChange("Delete the custom resources that a controller must finalize")
		t.Add(plan.WithDeletes(DeleteFinalized.New(api.Resource{}, waves, change), plan.NewDeletes(deletions)))
	}
	return kinds
}

func (t *planner) planItems(items []itemTeardown) {
	for _, item := range items {
		if item.essential && t.state.HasKarpenter && slices.Contains(t.state.WithDeleteHooks, item.ID) {
			t.Teardown.Skipped = append(t.Teardown.Skipped, "the delete hooks of "+item.Name+
				", which need a node. Karpenter needs the release until its last node is gone, "+
				"so it goes with the cluster")
			continue
		}
		intent := plan.ItemRemoval{ID: item.ID, Keep: item.keep}
		change := plan.WithFields(api.Change{Title: item.RemovalTitle, OneWay: !item.InventoryOnly},
			item.keptFields, maxFields)
		action := plan.RemoveItemAction(intent, change, slices.Concat(item.cascades...))
		if item.last {
			action = plan.WithDeletes(RemoveItemLast.New(action.Target, intent, change), action.Deletes)
		}
		t.Add(action)
	}
}
