package plan

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
)

// ComputeProjects are what nodes need to come and go, and pods to run, as their workloads and images are named.
var ComputeProjects = []string{
	"karpenter", "cluster-autoscaler", "aws-cluster-autoscaler", "coredns", "kube-dns", "node-local-dns", "kube-proxy", "aws-node",
	"cilium", "cilium-operator", "calico-node", "tigera-operator", "eks-pod-identity-agent",
}

// itemTeardown is what a teardown does with one of eksflow's items.
type itemTeardown struct {
	Recorded
	// going has each object that is deleted, followed by its cascade.
	going [][]guard.Deletion
	keep  []guard.Ref
	kept  []Field
	// essential is set if nodes need it, and last if it is removed after Karpenter's nodes.
	essential, last bool
}

// itemsToRemove parts each item's objects into those that go and those that are left to go with the cluster.
// The cluster's deletion runs no finalizer, and so deletes nothing outside.
func (t *teardownPlanner) itemsToRemove() (items []itemTeardown) {
	r := t.remains
	needed := map[string]bool{}
	for _, record := range InRemovalOrder(r.Records) {
		item := itemTeardown{Recorded: record, essential: slices.Contains(r.SystemPatches, record.ID)}
		for _, cascade := range byRoot(record.Deletes) {
			root := cascade[0].Ref
			item.essential = item.essential || t.nodesNeed(root)
			refused, holdsData := t.firstRefused(cascade)
			if !holdsData && !outlivesItems(root) {
				item.going = append(item.going, cascade)
				continue
			}
			item.keep = append(item.keep, root)
			if holdsData {
				item.kept = append(item.kept, Field{Path: root.String(), To: whyKept(root, refused)})
			}
		}
		// What an essential item depends on waits for it, unless its own hooks need the nodes.
		hookNeedsNodes := r.HasKarpenter && slices.Contains(r.Hooked, record.ID)
		item.last = item.essential || needed[record.Name] && !hookNeedsNodes
		for _, name := range record.DependsOn {
			needed[name] = needed[name] || item.last
		}
		items = append(items, item)
	}
	return items
}

// byRoot splits a list of deletions at each direct one.
func byRoot(deletions []guard.Deletion) (cascades [][]guard.Deletion) {
	for _, d := range deletions {
		if d.Via == "" || len(cascades) == 0 {
			cascades = append(cascades, nil)
		}
		cascades[len(cascades)-1] = append(cascades[len(cascades)-1], d)
	}
	return cascades
}

// outlivesItems is true of what no item's removal deletes in a teardown. Deleting a Namespace, a CRD or an
// ApplicationSet would only set off other people's finalizers, node pools have a stage of their own,
// and a CNI's own resources keep pods on the network.
func outlivesItems(ref guard.Ref) bool {
	kinds := []string{
		"Namespace.", "CustomResourceDefinition.apiextensions.k8s.io", "ApplicationSet.argoproj.io",
		"NodeClass.eks.amazonaws.com",
	}
	groups := []string{
		"karpenter.sh", "karpenter.k8s.aws", "operator.tigera.io", "projectcalico.org", "crd.projectcalico.org",
		"cilium.io", "crd.k8s.amazonaws.com",
	}
	return slices.Contains(kinds, kindOf(ref)) || slices.Contains(groups, ref.Group)
}

// nodesNeed is true of an essential workload, and of the account and roles that are named after one.
func (t *teardownPlanner) nodesNeed(ref guard.Ref) bool {
	if ref.Group != "rbac.authorization.k8s.io" && ref.Kind != "ServiceAccount" {
		return slices.Contains(t.remains.Essential, ref)
	}
	return slices.ContainsFunc(t.remains.Essential, func(workload guard.Ref) bool {
		return strings.HasPrefix(ref.Name, workload.Name)
	})
}

func whyKept(root guard.Ref, refused guard.Deletion) string {
	switch {
	case refused.Ref != root:
		return "kept, since its delete would take along " + refused.String()
	case refused.Data != "":
		return "kept, since " + refused.Data
	}
	return "kept, since it may own something outside the cluster"
}

// planFinalized deletes custom resources ahead of the items, since a file may not say which item is their controller.
// It returns the kinds that own outside things, which must not be made again.
func (t *teardownPlanner) planFinalized(items []itemTeardown) (kinds []string) {
	var deletions []guard.Deletion
	var outside []guard.Ref
	for _, external := range t.remains.External {
		if len(external.Deletes) == 0 {
			continue
		}
		deletions, outside = append(deletions, external.Deletes...), append(outside, external.Ref)
		kinds = append(kinds, kindOf(external.Ref))
	}
	waves := [][]guard.Ref{outside}
	var definitions []guard.Ref
	for _, item := range items {
		var wave []guard.Ref
		for _, cascade := range item.going {
			root := cascade[0]
			switch {
			case slices.Contains(outside, root.Ref):
				continue
			case isDefinition(root.Ref):
				definitions = append(definitions, root.Ref)
			case root.Data != "" && !builtInKind.MatchString(kindOf(root.Ref)):
				wave = append(wave, root.Ref)
			default:
				continue
			}
			deletions = append(deletions, cascade...)
		}
		waves = append(waves, wave)
	}
	// A provider's package is its controller, and so outlives its configuration.
	for _, packages := range []bool{false, true} {
		waves = append(waves, slices.DeleteFunc(slices.Clone(definitions), func(ref guard.Ref) bool {
			return (ref.Group == "pkg.crossplane.io") != packages
		}))
	}
	if waves = slices.DeleteFunc(waves, func(wave []guard.Ref) bool { return len(wave) == 0 }); len(waves) > 0 {
		change := gone("Delete the custom resources that a controller must finalize")
		t.add(DeleteFinalized.New(Resource{}, waves, change).Deleting(NewDeletes(deletions)))
	}
	return kinds
}

func (t *teardownPlanner) planItems(items []itemTeardown) {
	for _, item := range items {
		if item.essential && t.remains.HasKarpenter && slices.Contains(t.remains.Hooked, item.ID) {
			t.Teardown.Skipped = append(t.Teardown.Skipped, "the delete hooks of "+item.Name+
				", which need a node. Karpenter needs the release until its last node is gone, so it goes with the cluster")
			continue
		}
		intent, change := ItemRemoval{ID: item.ID, Keep: item.keep}, gone(item.Removal).With(item.kept, maxListed)
		action := itemRemoval(intent, change, slices.Concat(item.going...))
		if item.last {
			action = RemoveItemLast.New(action.Target, intent, change).Deleting(action.Deletes)
		}
		t.add(action)
	}
}
