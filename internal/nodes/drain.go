package nodes

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// OldNode is a node that eksflow itself removes from a managed node group or an Auto Scaling group.
type OldNode struct {
	// Name is empty for an instance that never joined.
	Name     string `json:"name,omitempty"`
	Instance string `json:"instance,omitempty"`
	Group    string `json:"group"`
	// Managed is set for a managed node group, all of whose nodes stay cordoned.
	Managed bool `json:"managed,omitempty"`
	// Force ignores PodDisruptionBudgets.
	Force bool `json:"force,omitempty"`
}

// Drain cordons a node, removes it from load balancers and evicts its pods. It returns the pods that were scheduled
// back onto the node, and so will be terminated with it.
func Drain(ctx context.Context, attempt *step.Attempt, old OldNode) ([]string, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	if err := waitForOtherTargets(ctx, attempt, old.Instance); err != nil {
		return nil, err
	}
	// If a node was uncordoned while the run was blocked, evicted pods would gather on it.
	if old.Managed {
		if err := cordonGroup(ctx, client, old.Group); err != nil {
			return nil, err
		}
	}
	drain := client.NewDrain(old.Force)
	err = attempt.Wait(ctx, func() error {
		err := client.EditNode(ctx, old.Name, func(node *corev1.Node) {
			kube.Cordon(node, old.Group)
			kube.ExcludeFromLoadBalancers(node, old.Group)
		})
		if err != nil {
			return err
		}
		return drain.EvictPods(ctx, old.Name)
	})
	return drain.ReturnedPods(), err
}

// Restore removes the cordons, taints and labels that a group's replacement put on its remaining nodes. An empty group
// means every group. Nodes that are being terminated stay as they are.
func Restore(ctx context.Context, attempt *step.Attempt, group string) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	isTerminating := map[string]func(plan.Node) bool{}
	return client.EditNodes(ctx, func(node *corev1.Node) {
		observed := observe.NodeOf(node)
		owner := kube.CordonedFor(node)
		if owner != "" && isTerminating[owner] == nil {
			isTerminating[owner] = terminatingFilter(ctx, attempt, owner, observed.Kind)
		}
		if owner == "" || !isTerminating[owner](observed) {
			kube.RestoreNode(node, group)
		}
	})
}

// terminatingFilter returns a function that reports whether a node of a group is being terminated. If AWS cannot be
// read, it reports false.
func terminatingFilter(
	ctx context.Context, attempt *step.Attempt, name string, kind plan.NodeKind,
) func(plan.Node) bool {
	if kind == plan.ManagedNode {
		group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, name)
		return func(plan.Node) bool { return err == nil && group.Status == types.NodegroupStatusDeleting }
	}
	group, err := attempt.AWS.ScalingGroup(ctx, name)
	return func(node plan.Node) bool { return err == nil && group.IsTerminating(node.Instance) }
}
