package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// CordonedNode is a node of a managed node group that is to be deleted.
type CordonedNode struct {
	OldNode
	Zone string `json:"zone,omitempty"`
	// HasPods is set if a drain would evict any pod.
	HasPods bool `json:"hasPods,omitempty"`
	// HasPodsThatRespectCordon is set if one of those pods does not tolerate a cordon.
	HasPodsThatRespectCordon bool `json:"heedCordon,omitempty"`
}

// CordonGroup cordons all of a managed node group's nodes, so that no pod moves twice. It returns them, with the empty
// ones first.
func CordonGroup(ctx context.Context, attempt *step.Attempt, old plan.Retirement) ([]CordonedNode, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []*corev1.Node
	err = client.EachNode(ctx, labels.Set{kube.NodeGroupLabel: old.Name}, func(node *corev1.Node) {
		nodes = append(nodes, node)
	})
	if err != nil {
		return nil, err
	}
	schedulable := func(node *corev1.Node) bool { return !node.Spec.Unschedulable }
	if err := attempt.CheckWindow(); err != nil && slices.ContainsFunc(nodes, schedulable) {
		return nil, err
	}
	if err := cordonGroup(ctx, client, old.Name); err != nil {
		return nil, err
	}
	var empty, occupied []CordonedNode
	for _, node := range nodes {
		cordoned := CordonedNode{
			OldNode: OldNode{
				Name: node.Name, Instance: observe.NodeOf(node).Instance, Group: old.Name, Managed: true,
				Force: old.Force,
			},
			Zone: node.Labels[corev1.LabelTopologyZone],
		}
		cordoned.HasPods, cordoned.HasPodsThatRespectCordon, err = client.NodeOccupancy(ctx, node)
		if err != nil {
			return nil, err
		}
		if cordoned.HasPods {
			occupied = append(occupied, cordoned)
		} else {
			empty = append(empty, cordoned)
		}
	}
	return append(empty, occupied...), nil
}

func cordonGroup(ctx context.Context, client *kube.Client, group string) error {
	return client.EditNodes(ctx, func(node *corev1.Node) {
		if node.Labels[kube.NodeGroupLabel] == group {
			kube.Cordon(node, group)
		}
	})
}

// FinishDrain lets Cluster Autoscaler remove the successor's nodes again, and waits for a group's drained nodes to
// leave their load balancers.
func FinishDrain(ctx context.Context, attempt *step.Attempt, group string) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	var instances []string
	err = client.EditNodes(ctx, func(node *corev1.Node) {
		if observed := observe.NodeOf(node); observed.Group == group {
			instances = append(instances, observed.Instance)
		} else {
			kube.RestoreNode(node, group)
		}
	})
	if err != nil || len(instances) == 0 {
		return err
	}
	scalingGroup, err := attempt.AWS.NodeGroupScalingGroup(ctx, attempt.Name, group)
	if err != nil && !aws.IsDenied(err) {
		return err
	}
	var attached []string
	if scalingGroup != nil {
		attached = scalingGroup.LoadBalancerIDs()
	}
	return waitForDeregistration(ctx, attempt, instances, attached)
}
