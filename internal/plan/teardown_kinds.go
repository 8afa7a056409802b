package plan

import "github.com/eksflow/eksflow/internal/guard"

// The kinds of action that only a teardown has.
const (
	ProtectVolumes KindOf[Protection] = "volumes.protect"
	// TagAllVolumes has as its intent the IDs of the volumes to leave untagged.
	TagAllVolumes KindOf[[]string] = "volumes.tag-all"
	SuspendGitOps KindOf[struct{}] = "gitops.suspend"
	// DenyRecreation has as its intent the kinds to deny, beyond those that every teardown deletes.
	DenyRecreation      KindOf[[]string]  = "recreation.deny"
	DeleteLoadBalancers KindOf[Balancers] = "load-balancers.delete"
	AwaitDNS            KindOf[DNS]       = "dns.await"
	// DeleteFinalized has as its intent the custom resources to delete, in waves.
	DeleteFinalized      KindOf[[][]guard.Ref]  = "finalized.delete"
	DeleteVolumes        KindOf[VolumeDeletion] = "volumes.delete"
	DeleteKarpenterNodes KindOf[struct{}]       = "karpenter.delete"
	// RemoveItemLast is RemoveItem for an item that nodes need.
	RemoveItemLast   KindOf[ItemRemoval] = "item.remove-last"
	MarkCleaned      KindOf[Tagging]     = "cluster.mark-cleaned"
	DeleteCapability KindOf[Removal]     = "capability.delete"
	DeleteNodeGroup  KindOf[Removal]     = "nodegroup.delete"
	DeleteCluster    KindOf[Removal]     = "cluster.delete"
	SweepAWS         KindOf[Sweeping]    = "aws.sweep"
)

// Balancers are the load balancers that their controllers must delete.
type Balancers []string

// Stable omits every ID, since controllers replace load balancers.
func (Balancers) Stable() any { return nil }

// Sweeping is what a sweep may delete, and what it looks for afterwards.
type Sweeping struct {
	// Volumes are the IDs of the only volumes that may be deleted.
	Volumes []string `json:"volumes,omitempty"`
	Related Related  `json:"related,omitzero"`
}

// Stable omits the related resources, which are only listed.
func (s Sweeping) Stable() any { return s.Volumes }

// These intents leave parts of themselves out of the hash.
var _ = []DriftingIntent{Balancers{}, Sweeping{}, DNS{}}
