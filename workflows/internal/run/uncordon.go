package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// UncordonNodes restores the nodes and groups of every unfinished replacement, even after a cancel. It deletes
// nothing, so a surge node stays.
func (r *Run) UncordonNodes(ctx workflow.Context) {
	if !r.MayHaveCordons {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := Step{Run: r, Step: &api.Step{Title: "Uncordon nodes"}}
	if err := s.Call(ctx, undo, r.Timeouts.Read, Act.RestoreNodes, "").Get(ctx, nil); err != nil {
		r.Leftovers = append(r.Leftovers,
			"nodes with the annotation eksflow.io/cordoned may still be cordoned, and out of load balancers")
	}
	for _, group := range r.scalingGroups() {
		var left []string
		if err := s.Call(ctx, undo, r.Timeouts.Read, Act.RestoreScalingGroup, group).Get(ctx, &left); err != nil {
			left = []string{
				"Auto Scaling group " + group +
					" may have a surge node and AZRebalance suspended, until a later run finishes its roll",
			}
		}
		for _, note := range left {
			if !slices.Contains(r.Leftovers, note) {
				r.Leftovers = append(r.Leftovers, note)
			}
		}
	}
	r.MayHaveCordons, r.SurgedGroups = false, nil
}

// scalingGroups lists the groups that this run began to roll, and those in its plan, which an earlier run may have
// begun.
func (r *Run) scalingGroups() []string {
	groups := slices.Clone(r.SurgedGroups)
	if r.Status.Plan != nil {
		for _, action := range Where(plan.RollScalingGroup.Is)(r.Status.Plan.Actions) {
			groups = append(groups, action.Target.Name)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
