package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// putNetworkPart creates or finishes a part, and records its ID for the steps that name it. They then never look it up
// in EC2, whose lists lag.
func (a *applyRun) putNetworkPart(ctx workflow.Context, s run.Step, want plan.NetworkIntent) error {
	var id string
	if err := s.Write(ctx, run.AWSWrite, a.Timeouts.Busy, acts.PutNetworkPart, &id, want, a.networkIDs); err != nil {
		return err
	}
	if a.networkIDs == nil {
		a.networkIDs = plan.NetworkIDs{}
	}
	a.networkIDs[want.Name] = id
	return nil
}

func (a *applyRun) createNodeGroup(ctx workflow.Context, s run.Step, want plan.NewNodeGroup) error {
	want.Subnets = a.networkIDs.Resolve(want.Subnets)
	return createNodeGroup(ctx, s, want)
}

func (a *applyRun) createFargateProfile(ctx workflow.Context, s run.Step, want api.FargateProfile) error {
	want.Subnets = a.networkIDs.Resolve(want.Subnets)
	return s.Write(ctx, run.AWSWrite, a.Timeouts.Fargate, acts.CreateFargateProfile, nil, want)
}

func (a *applyRun) deleteDuplicates(ctx workflow.Context, s run.Step, _ struct{}) error {
	return pruneWith[plan.NetworkIDs](a, acts.DeleteDuplicates)(ctx, s, a.networkIDs)
}

// pruneWith returns a step that calls an activity which deletes something, and reports what it had to leave.
func pruneWith[Intent any](a *applyRun, activity any) func(workflow.Context, run.Step, Intent) error {
	return func(ctx workflow.Context, s run.Step, intent Intent) error {
		var left []api.Survivor
		err := s.Write(ctx, run.AWSWrite, a.Timeouts.Sweep, activity, &left, intent)
		for _, survivor := range left {
			a.Status.Attention = append(a.Status.Attention, "could not delete "+survivor.String())
		}
		return err
	}
}
