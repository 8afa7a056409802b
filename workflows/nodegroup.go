package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// drainAndDeleteGroup drains a managed group node by node, and deletes it once the pods are Ready elsewhere. EKS's own
// delete would ignore PodDisruptionBudgets.
func drainAndDeleteGroup(ctx workflow.Context, s run.Step, old plan.Retirement) error {
	if old.Successor != "" {
		if err := s.Call(ctx, run.KubernetesRead, s.Timeouts.Verify, acts.AwaitNodes, nil, old.Successor); err != nil {
			return err
		}
		if err := s.Write(ctx, run.AWSWrite, s.Timeouts.NodeGroup, acts.CopyAttachments, nil, old); err != nil {
			return err
		}
	}
	var keep *api.AwsAuthMapping
	if old.KeepRole != "" {
		if err := s.Call(ctx, run.KubernetesRead, s.Timeouts.Read, acts.ReadMapping, &keep, old.KeepRole); err != nil {
			return err
		}
	}
	s.NoteCordon()
	if err := drainNodeGroup(ctx, s, old); err != nil {
		return err
	}
	if err := s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.FinishDrain, nil, old.Name); err != nil {
		return err
	}
	removal := plan.DeleteIntent{Resource: api.Resource{Kind: api.ResourceNodeGroup, Name: old.Name}}
	return s.Write(ctx, run.AWSWrite, s.Timeouts.NodeGroup, acts.DeleteResource, nil, removal, keep)
}

// drainNodeGroup drains until no node is left to drain. It lists them again, since an autoscaler may add one or
// somebody may uncordon one.
func drainNodeGroup(ctx workflow.Context, s run.Step, old plan.Retirement) error {
	// drained has each drained node, and whether pods were left on it to end with the node.
	drained := map[string]bool{}
	occupied := map[string]bool{}
	for {
		var cordoned []nodes.CordonedNode
		err := s.Write(ctx, run.KubernetesWrite, s.Timeouts.NodeGroup, acts.CordonNodeGroup, &cordoned, old)
		if err != nil {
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
			if err := s.Gate.CheckNode(ctx, s, "draining node "+node.Name); err != nil {
				return err
			}
		}
	}
}

// growSuccessor scales the new group to one node for each old node that had pods, with one in this node's zone if a
// pod needs that.
func growSuccessor(ctx workflow.Context, s run.Step, successor string, node nodes.CordonedNode, oldNodes int) error {
	request := nodes.SuccessorRequest{Successor: successor, Node: node, Size: int32(oldNodes)}
	for ; ; request.Added++ {
		var size int32
		err := s.Write(ctx, run.KubernetesWrite, s.Timeouts.NodeGroup, acts.SizeSuccessor, &size, request)
		if err != nil || size == 0 {
			return err
		}
		want := api.NodeGroup{Name: successor}
		want.ScalingConfig.DesiredSize = &size
		if err := s.UpdateEKS(ctx, s.Timeouts.NodeGroup, acts.StartNodeGroupUpdate, want); err != nil {
			return err
		}
	}
}

// drainNode drains a node. It reports whether any pod came back to it, and so moves only when the node is terminated.
func drainNode(ctx workflow.Context, s run.Step, node nodes.OldNode) (returned bool, err error) {
	var pods []string
	err = s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.DrainNode, &pods, node)
	return len(pods) > 0, err
}

func (u *upgradeRun) replaceNodeGroup(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	replacement := update.Replacement
	if replacement.DeleteFailed {
		failed := api.Resource{Kind: api.ResourceNodeGroup, Name: replacement.New.Name}
		if err := deleteResource(ctx, s, plan.DeleteIntent{Resource: failed}); err != nil {
			return err
		}
	}
	if err := createNodeGroup(ctx, s, replacement.New); err != nil {
		return err
	}
	if err := u.SafePoint(ctx); err != nil {
		return err
	}
	return drainAndDeleteGroup(ctx, s, replacement.Old)
}

func createNodeGroup(ctx workflow.Context, s run.Step, want plan.NewNodeGroup) error {
	return s.Write(ctx, run.AWSWrite, s.Timeouts.NodeGroup, acts.CreateNodeGroup, nil, want)
}
