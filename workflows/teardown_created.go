package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// deleteWith returns a step that calls an activity which deletes one resource, and reports it if it stays.
func (t *teardownRun) deleteWith(activity any) func(workflow.Context, run.Step, string) error {
	return func(ctx workflow.Context, s run.Step, id string) error {
		var left []api.Survivor
		err := s.Write(ctx, run.AWSWrite, t.Timeouts.Sweep, activity, &left, id)
		t.noteSurvivors(left)
		return err
	}
}

// deleteNetworkParts deletes one layer of the network. Once something in the VPC stays, the layers below it do too.
func (t *teardownRun) deleteNetworkParts(ctx workflow.Context, s run.Step, removal plan.NetworkRemoval) error {
	var left []api.Survivor
	if t.networkHeldBy != "" {
		for _, part := range removal.Parts {
			left = append(left, api.Survivor{Kind: part.Kind, ID: part.ID, Reason: "it stays with " + t.networkHeldBy})
		}
	} else if err := s.Write(ctx, run.AWSWrite, t.Timeouts.Sweep, acts.DeleteNetworkParts, &left, removal); err != nil {
		return err
	}
	for _, survivor := range left {
		if t.networkHeldBy == "" && survivor.Kind != api.AWSAddress {
			t.networkHeldBy = string(survivor.Kind) + " " + survivor.ID
		}
	}
	t.noteSurvivors(left)
	return nil
}

// noteSurvivors adds resources that are still there to the result, unless it has them already.
func (t *teardownRun) noteSurvivors(survivors []api.Survivor) {
	for _, survivor := range survivors {
		if slices.ContainsFunc(t.Status.Survivors, survivor.SameResource) {
			continue
		}
		t.Status.Survivors = append(t.Status.Survivors, survivor)
		if !survivor.Intended {
			t.Status.Attention = append(t.Status.Attention, "leaked "+survivor.String())
		}
	}
}
