package teardown

import (
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// The kinds of action that only a teardown has.
const (
	ProtectVolumes plan.KindOf[ProtectVolumesIntent] = "volumes.protect"
	// TagAllVolumes has as its intent the IDs of the volumes to leave untagged.
	TagAllVolumes plan.KindOf[[]string] = "volumes.tag-all"
	SuspendGitOps plan.KindOf[struct{}] = "gitops.suspend"
	// DenyRecreation has as its intent the kinds to deny, beyond those that every teardown deletes.
	DenyRecreation      plan.KindOf[[]string]        = "recreation.deny"
	DeleteLoadBalancers plan.KindOf[LoadBalancerIDs] = "load-balancers.delete"
	AwaitDNS            plan.KindOf[DNS]             = "dns.await"
	// DeleteFinalized has as its intent the custom resources to delete, in waves.
	DeleteFinalized      plan.KindOf[[][]api.ResourceRef] = "finalized.delete"
	DeleteVolumes        plan.KindOf[VolumeDeletion]      = "volumes.delete"
	DeleteKarpenterNodes plan.KindOf[struct{}]            = "karpenter.delete"
	// RemoveItemLast is RemoveItem for an item that nodes need.
	RemoveItemLast   plan.KindOf[plan.ItemRemoval]  = "item.remove-last"
	MarkCleaned      plan.KindOf[plan.TagIntent]    = "cluster.mark-cleaned"
	DeleteCapability plan.KindOf[plan.DeleteIntent] = "capability.delete"
	DeleteNodeGroup  plan.KindOf[plan.DeleteIntent] = "nodegroup.delete"
	DeleteCluster    plan.KindOf[plan.DeleteIntent] = "cluster.delete"
	SweepAWS         plan.KindOf[SweepIntent]       = "aws.sweep"
	// DeleteLaunchTemplate has as its intent the template's ID.
	DeleteLaunchTemplate plan.KindOf[string] = "launch-template.delete"
	// DeleteSubnets also deletes the route tables and the internet gateway.
	DeleteSubnets plan.KindOf[plan.NetworkRemoval] = "subnets.delete"
	DeleteVPC     plan.KindOf[plan.NetworkRemoval] = "vpc.delete"
)

// LoadBalancerIDs are the load balancers that their controllers must delete.
type LoadBalancerIDs []string

// Stable omits every ID, since controllers replace load balancers.
func (LoadBalancerIDs) Stable() any { return nil }

// SweepIntent is what a sweep may delete, and what it looks for afterwards.
type SweepIntent struct {
	// Volumes are the IDs of the only volumes that may be deleted.
	Volumes []string         `json:"volumes,omitempty"`
	Related RelatedResources `json:"related,omitzero"`
}

// Stable omits the related resources, which are only listed.
func (s SweepIntent) Stable() any { return s.Volumes }

// These intents leave parts of themselves out of the hash.
var _ = []plan.DriftingIntent{LoadBalancerIDs{}, SweepIntent{}, DNS{}}
