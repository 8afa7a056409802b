package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
)

// uncordonNodes restores the nodes and groups of every unfinished replacement, even after a cancel. It deletes
// nothing, so a surge node stays.
func (r *Run) uncordonNodes(ctx workflow.Context) {
	if !r.mayHaveCordons {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := r.UnlistedStep("Uncordon nodes")
	if err := s.Call(ctx, undo, r.Timeouts.Read, acts.RestoreNodes, nil, ""); err != nil {
		r.NoteLeftover("nodes with the annotation eksflow.io/cordoned may still be cordoned, and out of load balancers")
	}
	for _, group := range r.scalingGroups() {
		var left []string
		if err := s.Call(ctx, undo, r.Timeouts.Read, acts.RestoreScalingGroup, &left, group); err != nil {
			left = []string{
				"Auto Scaling group " + group +
					" may have a surge node and AZRebalance suspended, until a later run finishes its roll",
			}
		}
		for _, note := range left {
			if !slices.Contains(r.leftovers, note) {
				r.leftovers = append(r.leftovers, note)
			}
		}
	}
	r.mayHaveCordons = false
	r.surgedGroups = nil
}

// scalingGroups lists the groups that this run began to roll, and those in its plan, which an earlier run may have
// begun.
func (r *Run) scalingGroups() []string {
	groups := slices.Clone(r.surgedGroups)
	if r.Status.Plan != nil {
		for _, action := range Where(plan.RollScalingGroup.Is)(r.Status.Plan.Actions) {
			groups = append(groups, action.Target.Name)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// NoteCordon records that the step may leave nodes cordoned, so that a failure, a cancel or a skip uncordons them.
func (s Step) NoteCordon() { s.run.mayHaveCordons = true }

// NoteSurge is NoteCordon for an Auto Scaling group, whose settings are then restored too.
func (s Step) NoteSurge(group string) {
	s.NoteCordon()
	s.run.surgedGroups = append(s.run.surgedGroups, group)
}
