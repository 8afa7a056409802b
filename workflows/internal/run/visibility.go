package run

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// setSearchAttribute sets a search attribute, if the namespace has it. That is recorded in a side effect, so that every
// worker replays alike.
func setSearchAttribute(ctx workflow.Context, attribute, value string) {
	var known bool
	err := workflow.SideEffectWithOptions(ctx,
		workflow.SideEffectOptions{Summary: "Has the namespace " + attribute + "?"}, func(workflow.Context) any {
			return protocol.HasSearchAttribute(attribute)
		}).Get(&known)
	if err == nil && known {
		err = workflow.UpsertTypedSearchAttributes(ctx,
			temporal.NewSearchAttributeKeyKeyword(attribute).ValueSet(value))
	}
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not set a search attribute", "Error", err)
	}
}

// SetPhase sets the phase, and records it in the memo, where lists of runs can see it.
func (r *Run) SetPhase(ctx workflow.Context, phase api.Phase) {
	r.Status.Phase = phase
	state := string(phase)
	if phase == api.PhaseFinished {
		state = string(r.Status.Outcome)
	}
	cluster := r.Status.Cluster
	//workflowcheck:ignore
	err := workflow.UpsertMemo(ctx, map[string]any{
		protocol.MemoName: cluster.Name, protocol.MemoRegion: cluster.Region, protocol.MemoAccount: cluster.Account,
		protocol.MemoDryRun: r.Options.DryRun, protocol.MemoState: state,
		protocol.MemoFormat: protocol.HistoryFormat,
	})
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not record the run's memo", "Error", err)
	}
	r.ShowDetails(ctx)
}

// SetStageAttribute records a fleet's stage in the run's search attributes.
func SetStageAttribute(ctx workflow.Context, stage string) {
	setSearchAttribute(ctx, api.StageAttribute, stage)
}
