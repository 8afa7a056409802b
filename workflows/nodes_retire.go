package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// drainAndDeleteGroup drains a managed group node by node, and deletes it once the pods are Ready elsewhere. EKS's own delete would
// ignore PodDisruptionBudgets.
func drainAndDeleteGroup(ctx workflow.Context, s step, old plan.Retirement) error {
	if old.Successor != "" {
		if err := s.call(ctx, kubernetesRead, s.run.timeouts.Verify, act.AwaitNodes, old.Successor).Get(ctx, nil); err != nil {
			return err
		}
		if err := s.write(ctx, AWSWrite, s.run.timeouts.NodeGroup, act.CopyAttachments, nil, old); err != nil {
			return err
		}
	}
	var keep *spec.Mapping
	if old.KeepRole != "" {
		if err := s.call(ctx, kubernetesRead, s.run.timeouts.Read, act.ReadMapping, old.KeepRole).Get(ctx, &keep); err != nil {
			return err
		}
	}
	s.run.mayHaveCordons = true
	if err := drainNodeGroup(ctx, s, old); err != nil {
		return err
	}
	if err := s.write(ctx, drainWrite, s.run.timeouts.NodeGroup, act.FinishDrain, nil, old.Name); err != nil {
		return err
	}
	removal := plan.DeleteIntent{Resource: plan.Resource{Kind: plan.ResourceNodeGroup, Name: old.Name}}
	return s.write(ctx, AWSWrite, s.run.timeouts.NodeGroup, act.DeleteResource, nil, removal, keep)
}

// drainNodeGroup drains until no node is left to drain. It lists them again, since an autoscaler may add one or
// somebody may uncordon one.
func drainNodeGroup(ctx workflow.Context, s step, old plan.Retirement) error {
	// drained has each drained node, and whether pods were left on it to end with the node.
	drained := map[string]bool{}
	occupied := map[string]bool{}
	for {
		var cordoned []nodes.CordonedNode
		if err := s.write(ctx, kubernetesWrite, s.run.timeouts.NodeGroup, act.CordonNodeGroup, &cordoned, old); err != nil {
			return err
		}
		cordoned = slices.DeleteFunc(cordoned, func(node nodes.CordonedNode) bool {
			podsLeft, done := drained[node.Name]
			return done && (podsLeft || !node.HasPodsThatRespectCordon)
		})
		if len(cordoned) == 0 {
			return nil
		}
		for i, node := range cordoned {
			if node.HasPods && old.Successor != "" {
				occupied[node.Name] = true
				if err := growSuccessor(ctx, s, old.Successor, node, len(occupied)); err != nil {
					return err
				}
			}
			returned, err := drainNode(ctx, s, node.OldNode)
			if err != nil {
				return err
			}
			drained[node.Name] = returned || old.Force
			// The empty nodes come first and share one check, which also covers what an earlier run drained from them.
			if i+1 < len(cordoned) && !cordoned[i+1].HasPods {
				continue
			}
			if err := s.run.gate.checkNode(ctx, s, "draining node "+node.Name); err != nil {
				return err
			}
		}
	}
}

// growSuccessor scales the new group to one node for each old node that had pods, with one in this node's zone if a
// pod needs that.
func growSuccessor(ctx workflow.Context, s step, successor string, node nodes.CordonedNode, oldNodes int) error {
	for request := (nodes.SuccessorRequest{Successor: successor, Node: node, Size: int32(oldNodes)}); ; request.Added++ {
		var size int32
		if err := s.write(ctx, kubernetesWrite, s.run.timeouts.NodeGroup, act.SizeSuccessor, &size, request); err != nil || size == 0 {
			return err
		}
		want := spec.NodeGroup{Name: successor}
		want.ScalingConfig.DesiredSize = &size
		if err := s.updateEKS(ctx, s.run.timeouts.NodeGroup, act.StartNodeGroupUpdate, want); err != nil {
			return err
		}
	}
}
