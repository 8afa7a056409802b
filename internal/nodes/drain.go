package nodes

import (
	"context"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// Drained says what a drain has left on its nodes.
type Drained struct {
	// KeptPods is set if a workload's last Ready pod was left for another drain.
	KeptPods bool `json:"keptPods,omitempty"`
	// PodsLeftOn lists the nodes with a pod that moves only when they are terminated.
	PodsLeftOn []string `json:"podsLeftOn,omitempty"`
}

// Drain cordons a wave's nodes, removes them from load balancers and evicts their pods. With keepLast, a workload that
// has all its Ready pods on them keeps one.
func Drain(ctx context.Context, attempt *step.Attempt, wave Wave, keepLast bool) (Drained, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return Drained{}, err
	}
	if err := waitForOtherTargets(ctx, attempt, wave.instances()); err != nil {
		return Drained{}, err
	}
	// If a node was uncordoned while the run was blocked, evicted pods would gather on it.
	if wave.Managed {
		if err := cordonGroup(ctx, client, wave.Group); err != nil {
			return Drained{}, err
		}
	}
	drain := client.NewDrain(wave.Names()...)
	drain.Force = wave.Force
	drain.Cordon = func(node *corev1.Node) {
		kube.Cordon(node, wave.Group)
		kube.ExcludeFromLoadBalancers(node, wave.Group)
	}
	// The cordon comes first, so that of two parallel drains at least one sees the other.
	err = attempt.Wait(ctx, func() error { return client.EditNamedNodes(ctx, wave.Names(), drain.Cordon) })
	if err == nil && keepLast {
		drain.Keep, err = lastPods(ctx, client, wave)
	}
	if err != nil {
		return Drained{}, err
	}
	err = attempt.Wait(ctx, func() error { return drain.EvictPods(ctx) })
	return Drained{KeptPods: len(drain.Keep) > 0, PodsLeftOn: drain.NodesWithPodsLeft()}, err
}

// lastPods returns the pods without which a workload would have no Ready one, once every drain in progress has ended.
func lastPods(ctx context.Context, client *kube.Client, wave Wave) ([]types.UID, error) {
	var draining []string
	err := client.EachNode(ctx, labels.Set{corev1.LabelNodeExcludeBalancers: "true"}, func(node *corev1.Node) {
		if node.Spec.Unschedulable {
			draining = append(draining, node.Name)
		}
	})
	if err != nil {
		return nil, err
	}
	placement, err := health.ReadPlacement(ctx, client)
	if err != nil {
		return nil, err
	}
	return placement.LastPods(wave.Names(), draining), nil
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
		return func(plan.Node) bool { return err == nil && group.Status == ekstypes.NodegroupStatusDeleting }
	}
	group, err := attempt.AWS.ScalingGroup(ctx, name)
	return func(node plan.Node) bool { return err == nil && group.IsTerminating(node.Instance) }
}
