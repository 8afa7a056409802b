package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// retire deletes a managed group only after the pods of each of its nodes have been seen Ready elsewhere.
// EKS itself would not honour budgets when it deletes them.
func (r *run) retire(ctx workflow.Context, s step, old plan.Retirement) error {
	if old.Successor != "" {
		if err := s.call(ctx, kubernetesRead, r.bounds.Verify, act.AwaitNodes, old.Successor).Get(ctx, nil); err != nil {
			return err
		}
		if err := s.write(ctx, awsWrite, r.bounds.NodeGroup, act.HandOver, nil, old); err != nil {
			return err
		}
	}
	var keep *spec.Mapping
	if old.KeepRole != "" {
		if err := s.call(ctx, kubernetesRead, r.bounds.Read, act.ReadMapping, old.KeepRole).Get(ctx, &keep); err != nil {
			return err
		}
	}
	r.cordoned = true
	if err := r.drainNodeGroup(ctx, s, old); err != nil {
		return err
	}
	if err := s.write(ctx, drainWrite, r.bounds.NodeGroup, act.FinishDrain, nil, old.Name); err != nil {
		return err
	}
	removal := plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: old.Name}}
	return s.write(ctx, awsWrite, r.bounds.NodeGroup, act.Delete, nil, removal, keep)
}

// drainNodeGroup goes on until a look finds nothing to drain. An autoscaler may add a node meanwhile, or a person uncordon one.
func (r *run) drainNodeGroup(ctx workflow.Context, s step, old plan.Retirement) error {
	// drained says of each node that has been whether pods were left on it, to end with it.
	drained := map[string]bool{}
	occupied := map[string]bool{}
	for {
		var nodes []activities.CordonedNode
		if err := s.write(ctx, kubernetesWrite, r.bounds.NodeGroup, act.CordonNodeGroup, &nodes, old); err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(node activities.CordonedNode) bool {
			podsLeft, done := drained[node.Name]
			return done && (podsLeft || !node.HeedCordon)
		})
		if len(nodes) == 0 {
			return nil
		}
		for i, node := range nodes {
			if node.HasPods && old.Successor != "" {
				occupied[node.Name] = true
				if err := r.growSuccessor(ctx, s, old.Successor, node, len(occupied)); err != nil {
					return err
				}
			}
			returned, err := r.drainNode(ctx, s, node.OldNode)
			if err != nil {
				return err
			}
			drained[node.Name] = returned || old.Force
			// The empty nodes come first and share one check, which also covers what an earlier run drained from them.
			if i+1 < len(nodes) && !nodes[i+1].HasPods {
				continue
			}
			if err := r.gate.checkNode(ctx, s, "draining node "+node.Name); err != nil {
				return err
			}
		}
	}
}

// growSuccessor sees that a successor has a node for each old one that had pods, and one in this node's zone if a pod needs that.
func (r *run) growSuccessor(ctx workflow.Context, s step, successor string, node activities.CordonedNode, oldNodes int) error {
	for request := (activities.SuccessorRequest{Successor: successor, Node: node, Size: int32(oldNodes)}); ; request.Added++ {
		var size int32
		if err := s.write(ctx, kubernetesWrite, r.bounds.NodeGroup, act.SizeSuccessor, &size, request); err != nil || size == 0 {
			return err
		}
		want := spec.NodeGroup{Name: successor}
		want.ScalingConfig.DesiredSize = &size
		if err := s.update(ctx, r.bounds.NodeGroup, act.StartNodeGroupUpdate, want); err != nil {
			return err
		}
	}
}
