package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// drainAndDeleteGroup drains a managed group in waves, and deletes it once the pods are Ready elsewhere. EKS's own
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
