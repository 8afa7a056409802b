package teardown

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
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
	FoundRelated []plan.Survivor
	// Issuer is the cluster's OIDC issuer.
	Issuer string
	// HostsWorker is set if the observing worker runs on the cluster.
	HostsWorker bool
	// WithDeleteHooks has the IDs of the items whose removal runs a pod, and SystemPatches of those that patch kube-system.
	WithDeleteHooks, SystemPatches []string
	KubeState
}

// KubeState has the Kubernetes objects that own, or could recreate, something outside the cluster.
type KubeState struct {
	Volumes []PersistentVolume
	// HostPaths are the workloads that write to a folder of their nodes.
	HostPaths []guard.Deletion
	// Reconcilers are Argo CD's and Flux's objects that are not suspended.
	Reconcilers []spec.ObjectRef
	// RestorableKinds has the kinds of object that a teardown may change, as kubectl names them.
	RestorableKinds    []string
	LoadBalancerOwners []LoadBalancerOwner
	DNS                DNS
	// Karpenter has its pools and node classes. HasKarpenter is also set where it has only nodes.
	Karpenter    []guard.Deletion
	HasKarpenter bool
	// Essential are the running workloads that EssentialWorkloads names.
	Essential []guard.Ref
	External  []ExternalResource
	// UnlistedKinds are the kinds of custom resource that could not be listed.
	UnlistedKinds []string
	// Referenced are the snapshots and target groups that objects refer to.
	Referenced []plan.Survivor
}

// LoadBalancerOwner is an Ingress, a Gateway, a LoadBalancer Service or a TargetGroupBinding.
type LoadBalancerOwner struct {
	Ref     spec.ObjectRef
	Deletes []guard.Deletion
	// ProtectedBy is the annotation, if any, that asks for deletion protection.
	ProtectedBy string
}

// LoadBalancers returns the load balancers that the teardown deletes.
func (r State) LoadBalancers() []AWSResource {
	toDelete, _ := Sweep(r.Name, nil, r.AWSResources)
	return slices.DeleteFunc(toDelete, func(a AWSResource) bool { return a.Kind != plan.AWSLoadBalancer })
}

// signOfUse names a resource that a cleaned cluster would not have, or returns "".
func (r State) signOfUse() string {
	switch {
	case len(r.Groups) > 0:
		return "node group " + r.Groups[0].ID
	case len(r.FargateProfiles) > 0:
		return "Fargate profile " + r.FargateProfiles[0].ID
	}
	for _, resource := range r.AWSResources {
		if resource.Kind == plan.AWSInstance && !resource.Deleting || resource.Kind == plan.AWSLoadBalancer && resource.CreatedByController(r.Name) {
			return resource.String()
		}
	}
	return ""
}
