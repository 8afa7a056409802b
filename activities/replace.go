package activities

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
)

// OldNode is a node that eksflow itself takes out of a managed node group or an Auto Scaling group.
type OldNode struct {
	// Name is empty for an instance that never joined.
	Name     string `json:"name,omitempty"`
	Instance string `json:"instance,omitempty"`
	Group    string `json:"group"`
	// Managed is set if the group is a managed one, all of whose nodes stay cordoned.
	Managed bool `json:"managed,omitempty"`
	// Force goes past disruption budgets.
	Force bool `json:"force,omitempty"`
}

// DrainNode cordons a node, takes it out of load balancers and evicts its pods.
// It returns those that came back, and so end with the node.
func (a *Activities) DrainNode(ctx context.Context, call Call, old OldNode) ([]string, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]string, error) {
		client, err := t.Kube(ctx)
		if err != nil {
			return nil, err
		}
		if err := t.awaitOtherTargets(ctx, old.Instance); err != nil {
			return nil, err
		}
		// Somebody may have uncordoned a node while the run was blocked, and pods would gather there.
		if old.Managed {
			if err := cordonGroup(ctx, client, old.Group); err != nil {
				return nil, err
			}
		}
		drain := client.NewDrain(old.Force)
		err = t.await(ctx, func() error {
			err := client.EditNode(ctx, old.Name, func(node *corev1.Node) {
				kube.Cordon(node, old.Group)
				kube.ExcludeFromLoadBalancers(node, old.Group)
			})
			if err != nil {
				return err
			}
			return drain.Pass(ctx, old.Name)
		})
		return drain.Returned(), err
	})
}

// RestoreNodes undoes what a group's replacement changed on the nodes that are left. With no group, it does so for all.
func (a *Activities) RestoreNodes(ctx context.Context, call Call, group string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		client, err := t.Kube(ctx)
		if err != nil {
			return err
		}
		ending := map[string]func(plan.Node) bool{}
		return client.EditNodes(ctx, func(node *corev1.Node) {
			seen, owner := observe.NodeOf(node), kube.CordonedFor(node)
			if owner != "" && ending[owner] == nil {
				ending[owner] = t.endingIn(ctx, owner, seen.Kind)
			}
			if owner == "" || !ending[owner](seen) {
				kube.Restore(node, group)
			}
		})
	})
}

// endingIn tells which of a group's nodes are being terminated, and so must get no pods. If AWS does not say, none is.
func (t *attempt) endingIn(ctx context.Context, name string, kind plan.NodeKind) func(plan.Node) bool {
	if kind == plan.ManagedNode {
		group, err := t.AWS.NodeGroup(ctx, t.Name, name)
		return func(plan.Node) bool { return err == nil && group.Status == types.NodegroupStatusDeleting }
	}
	group, err := t.AWS.ScalingGroup(ctx, name)
	return func(node plan.Node) bool { return err == nil && group.IsTerminating(node.Instance) }
}
