package plan

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// Remains is all that a teardown could remove.
type Remains struct {
	Live
	Name         string
	Capabilities []string
	Assets       []Asset
	// Protected are the load balancers with deletion protection. ProtectionDenied is set if that may not be read.
	Protected        []Asset
	ProtectionDenied bool
	// Found is what exists of Related.
	Found []Survivor
	// Issuer is the cluster's OIDC issuer.
	Issuer string
	// HostsWorker is set if the worker that looked runs on the cluster.
	HostsWorker bool
	// Hooked has the IDs of the items whose removal runs a pod, and SystemPatches of those that patch kube-system.
	Hooked, SystemPatches []string
	Inside
}

// Inside is what Kubernetes holds that has a counterpart outside, or could bring one back.
type Inside struct {
	Volumes []PersistentVolume
	// HostPaths are the workloads that write to a folder of their nodes.
	HostPaths []guard.Deletion
	// Reconcilers are Argo CD's and Flux's objects that are not suspended.
	Reconcilers []spec.ObjectRef
	// Changed has the kinds of object that a teardown may change, as kubectl names them.
	Changed []string
	Exposed []Exposed
	DNS     DNS
	// Karpenter has its pools and node classes. HasKarpenter is also set where it has only nodes.
	Karpenter    []guard.Deletion
	HasKarpenter bool
	// Essential are the workloads of ComputeProjects.
	Essential []guard.Ref
	External  []External
	// Unlisted are the kinds of custom resource that could not be listed.
	Unlisted []string
	// Used are the snapshots and target groups that objects name.
	Used []Survivor
}

// Exposed is an Ingress, a Gateway, a LoadBalancer Service or a TargetGroupBinding.
type Exposed struct {
	Ref     spec.ObjectRef
	Deletes []guard.Deletion
	// ProtectedBy is the annotation, if any, that asks for deletion protection.
	ProtectedBy string
}

// Balancers are the load balancers that the teardown deletes.
func (r Remains) Balancers() []Asset {
	toDelete, _ := Sweep(r.Name, nil, r.Assets)
	return slices.DeleteFunc(toDelete, func(a Asset) bool { return a.Kind != LoadBalancer })
}

// signOfUse names something that a cluster does not have at the end of a teardown. It is empty if there is nothing.
func (r Remains) signOfUse() string {
	switch {
	case len(r.Groups) > 0:
		return "node group " + r.Groups[0].ID
	case len(r.Profiles) > 0:
		return "Fargate profile " + r.Profiles[0].ID
	}
	for _, asset := range r.Assets {
		if asset.Kind == Instance && !asset.Going || asset.Kind == LoadBalancer && asset.ByController(r.Name) {
			return asset.String()
		}
	}
	return ""
}
