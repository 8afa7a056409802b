package plan

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// Remains is everything observed that a teardown could delete.
type Remains struct {
	Live
	Name         string
	Capabilities []string
	Assets       []Asset
	// Protected are the load balancers with deletion protection. ProtectionDenied is set if that may not be read.
	Protected        []Asset
	ProtectionDenied bool
	// Found has the related resources that exist.
	Found []Survivor
	// Issuer is the cluster's OIDC issuer.
	Issuer string
	// HostsWorker is set if the observing worker runs on the cluster.
	HostsWorker bool
	// Hooked has the IDs of the items whose removal runs a pod, and SystemPatches of those that patch kube-system.
	Hooked, SystemPatches []string
	Inside
}

// Inside has the Kubernetes objects that own, or could recreate, something outside the cluster.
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
	// Essential are the running workloads that EssentialWorkloads names.
	Essential []guard.Ref
	External  []External
	// Unlisted are the kinds of custom resource that could not be listed.
	Unlisted []string
	// Used are the snapshots and target groups that objects refer to.
	Used []Survivor
}

// Exposed is an Ingress, a Gateway, a LoadBalancer Service or a TargetGroupBinding.
type Exposed struct {
	Ref     spec.ObjectRef
	Deletes []guard.Deletion
	// ProtectedBy is the annotation, if any, that asks for deletion protection.
	ProtectedBy string
}

// Balancers returns the load balancers that the teardown deletes.
func (r Remains) Balancers() []Asset {
	toDelete, _ := Sweep(r.Name, nil, r.Assets)
	return slices.DeleteFunc(toDelete, func(a Asset) bool { return a.Kind != LoadBalancer })
}

// signOfUse names a resource that a cleaned cluster would not have, or returns "".
func (r Remains) signOfUse() string {
	switch {
	case len(r.Groups) > 0:
		return "node group " + r.Groups[0].ID
	case len(r.Profiles) > 0:
		return "Fargate profile " + r.Profiles[0].ID
	}
	for _, resource := range r.Assets {
		if resource.Kind == Instance && !resource.Going || resource.Kind == LoadBalancer && resource.ByController(r.Name) {
			return resource.String()
		}
	}
	return ""
}
