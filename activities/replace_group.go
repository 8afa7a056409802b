package activities

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// CordonedNode is a node of a managed group that is to be deleted.
type CordonedNode struct {
	OldNode
	Zone string `json:"zone,omitempty"`
	// HasPods is set if a drain would move any, and HeedCordon if some of those do not tolerate a cordon.
	HasPods    bool `json:"hasPods,omitempty"`
	HeedCordon bool `json:"heedCordon,omitempty"`
}

// CordonNodeGroup cordons all of a group's nodes, so that no pod moves twice, and lists them with the empty ones first.
func (a *Activities) CordonNodeGroup(ctx context.Context, call Call, old plan.Retirement) ([]CordonedNode, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]CordonedNode, error) {
		client, err := t.Kube(ctx)
		if err != nil {
			return nil, err
		}
		var nodes []*corev1.Node
		err = client.EachNode(ctx, labels.Set{kube.NodeGroupLabel: old.Name}, func(node *corev1.Node) { nodes = append(nodes, node) })
		if err != nil {
			return nil, err
		}
		schedulable := func(node *corev1.Node) bool { return !node.Spec.Unschedulable }
		if err := t.mayDisrupt(); err != nil && slices.ContainsFunc(nodes, schedulable) {
			return nil, err
		}
		if err := cordonGroup(ctx, client, old.Name); err != nil {
			return nil, err
		}
		var empty, occupied []CordonedNode
		for _, node := range nodes {
			cordoned := CordonedNode{
				OldNode: OldNode{Name: node.Name, Instance: observe.NodeOf(node).Instance, Group: old.Name, Managed: true, Force: old.Force},
				Zone:    node.Labels[corev1.LabelTopologyZone],
			}
			if cordoned.HasPods, cordoned.HeedCordon, err = client.Occupancy(ctx, node); err != nil {
				return nil, err
			}
			if cordoned.HasPods {
				occupied = append(occupied, cordoned)
			} else {
				empty = append(empty, cordoned)
			}
		}
		return append(empty, occupied...), nil
	})
}

func cordonGroup(ctx context.Context, client *kube.Client, group string) error {
	return client.EditNodes(ctx, func(node *corev1.Node) {
		if node.Labels[kube.NodeGroupLabel] == group {
			kube.Cordon(node, group)
		}
	})
}

// SuccessorRequest asks for room in a new group for the pods of one old node.
type SuccessorRequest struct {
	Successor string       `json:"successor"`
	Node      CordonedNode `json:"node"`
	// Size is how many nodes the successor should have by now, and Added how many it has been given for this one.
	Size  int32 `json:"size"`
	Added int   `json:"added,omitempty"`
}

// SizeSuccessor returns the size that a successor must grow to before an old node is drained, or zero if it has room.
// It waits until the successor's nodes are Ready, and keeps Cluster Autoscaler from removing those that are still empty.
func (a *Activities) SizeSuccessor(ctx context.Context, call Call, request SuccessorRequest) (int32, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (int32, error) {
		if err := t.nodesReady(ctx, request.Successor); err != nil {
			return 0, err
		}
		group, err := t.AWS.NodeGroup(ctx, t.Name, request.Successor)
		if err != nil {
			return 0, err
		}
		client, err := t.Kube(ctx)
		if err != nil {
			return 0, err
		}
		var room zoneRoom
		err = client.EditNodes(ctx, func(node *corev1.Node) {
			room.count(node, request)
			if node.Labels[kube.NodeGroupLabel] == request.Successor {
				kube.DisableScaleDown(node, request.Node.Group)
			}
		})
		if err != nil {
			return 0, err
		}
		if size := min(request.Size, aws.ToInt32(group.ScalingConfig.MaxSize)); aws.ToInt32(group.ScalingConfig.DesiredSize) < size {
			return size, nil
		}
		if room.inSuccessor {
			return 0, nil
		}
		return t.sizeForZone(ctx, client, group, request, room)
	})
}

// zoneRoom says where an old node's pods could go within its zone.
type zoneRoom struct{ inSuccessor, elsewhere bool }

func (r *zoneRoom) count(node *corev1.Node, request SuccessorRequest) {
	seen := observe.NodeOf(node)
	open := seen.Ready && !node.Spec.Unschedulable && node.Labels[corev1.LabelTopologyZone] == request.Node.Zone
	r.inSuccessor = r.inSuccessor || open && seen.Group == request.Successor
	// Karpenter and Auto Mode launch a node wherever a pod needs one.
	r.elsewhere = r.elsewhere || open && seen.Kind != plan.FargateNode || seen.Pool != ""
}

// sizeForZone grows a successor by one while it lacks a zone that a pod needs. Auto Scaling fills the emptiest zone first.
// A successor with no subnet there is the preflight's to report, and the health gate keeps the old node if pods stay Pending.
func (t *attempt) sizeForZone(ctx context.Context, client *kube.Client, group *types.Nodegroup, request SuccessorRequest, room zoneRoom) (int32, error) {
	pod, err := client.ZonalPod(ctx, request.Node.Name)
	if pod == "" {
		return 0, err
	}
	zones, err := t.AWS.ZonesOf(ctx, group.Subnets)
	if err != nil || !slices.Contains(zones, request.Node.Zone) {
		return 0, err
	}
	desired, fix := aws.ToInt32(group.ScalingConfig.DesiredSize), "Raise its maximum size"
	switch {
	case request.Added >= len(zones):
		fix = "See why its Auto Scaling group launches none"
	case desired < aws.ToInt32(group.ScalingConfig.MaxSize):
		return desired + 1, nil
	}
	if room.elsewhere {
		return 0, nil
	}
	return 0, problem.New(problem.Failed, "pod %s can run only in %s, where node group %s has no node. %s, or add a node in that zone, and %s",
		pod, request.Node.Zone, request.Successor, fix, t.again())
}

// FinishDrain lets Cluster Autoscaler have the successor's nodes again,
// and returns when a group's drained nodes have left their load balancers.
func (a *Activities) FinishDrain(ctx context.Context, call Call, group string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		client, err := t.Kube(ctx)
		if err != nil {
			return err
		}
		var instances []string
		err = client.EditNodes(ctx, func(node *corev1.Node) {
			if seen := observe.NodeOf(node); seen.Group == group {
				instances = append(instances, seen.Instance)
			} else {
				kube.Restore(node, group)
			}
		})
		if err != nil || len(instances) == 0 {
			return err
		}
		// Auto Scaling deregisters the instances from the group's own load balancers, and waits for that.
		var own []string
		if scaling, err := t.AWS.ScalingGroupOf(ctx, t.Name, group); scaling != nil {
			own = slices.Concat(scaling.TargetGroupARNs, scaling.LoadBalancerNames)
		} else if err != nil && !cloud.IsDenied(err) {
			return err
		}
		return t.awaitDeregistration(ctx, instances, own)
	})
}
