package teardown

import (
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// State is everything observed that a teardown could delete.
type State struct {
	plan.Live
	Name         string
	Capabilities []string
	AWSResources []AWSResource
	// Protected are the load balancers with deletion protection. ProtectionDenied is set if that may not be read.
	Protected        []AWSResource
	ProtectionDenied bool
	// FoundRelated has the related resources that exist.
	FoundRelated []api.Survivor
	// HostsWorker is set if the observing worker runs on the cluster.
	HostsWorker bool
	// WithDeleteHooks has the IDs of the items whose removal runs a pod, and SystemPatches of those
	// that patch kube-system.
	WithDeleteHooks, SystemPatches []string
	KubeState
	Created
}

// KubeState has the Kubernetes objects that own, or could recreate, something outside the cluster.
type KubeState struct {
	Volumes []PersistentVolume
	// HostPaths are the workloads that write to a folder of their nodes.
	HostPaths []api.Deletion
	// Reconcilers are Argo CD's and Flux's objects that are not suspended.
	Reconcilers []api.ObjectRef
	// RestorableKinds has the kinds of object that a teardown may change, as kubectl names them.
	RestorableKinds    []string
	LoadBalancerOwners []LoadBalancerOwner
	DNS                DNS
	// Karpenter has its pools and node classes. HasKarpenter is also set where it has only nodes.
	Karpenter    []api.Deletion
	HasKarpenter bool
	// Essential are the running workloads that EssentialWorkloads names.
	Essential []api.ResourceRef
	External  []ExternalResource
	// UnlistedKinds are the kinds of custom resource that could not be listed.
	UnlistedKinds []string
	// Referenced are the snapshots and target groups that objects refer to.
	Referenced []api.Survivor
}

// LoadBalancerOwner is an Ingress, a Gateway, a LoadBalancer Service or a TargetGroupBinding.
type LoadBalancerOwner struct {
	Ref     api.ObjectRef
	Deletes []api.Deletion
	// ProtectedBy is the annotation, if any, that asks for deletion protection.
	ProtectedBy string
}

// LoadBalancers returns the load balancers that the teardown deletes.
func (r State) LoadBalancers() []AWSResource {
	toDelete, _ := Sweep(r.Name, nil, r.AWSResources)
	return slices.DeleteFunc(toDelete, func(a AWSResource) bool { return a.Kind != api.AWSLoadBalancer })
}

// signOfUse names a resource that a cleaned cluster would not have, or returns "".
func (r State) signOfUse() string {
	switch {
	case len(r.NodeGroups) > 0:
		return "node group " + r.NodeGroups[0].ID
	case len(r.FargateProfiles) > 0:
		return "Fargate profile " + r.FargateProfiles[0].ID
	}
	for _, resource := range r.AWSResources {
		if resource.Kind == api.AWSInstance && !resource.Deleting ||
			resource.Kind == api.AWSLoadBalancer && resource.CreatedByController(r.Name) {
			return resource.String()
		}
	}
	return ""
}
