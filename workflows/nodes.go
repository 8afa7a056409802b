package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// rollScalingGroup has a safe point after every node.
func (u *upgradeRun) rollScalingGroup(ctx workflow.Context, s step, move *plan.Move) error {
	if err := s.write(ctx, awsWrite, u.bounds.Busy, act.PointScalingGroup, &move.TemplateVersion, move); err != nil {
		return err
	}
	u.status.Versions = plan.Pinned(u.status.Versions, *move)
	for {
		var left int
		u.cordoned, u.surged = true, append(u.surged, move.Name)
		err := s.write(ctx, drainWrite, u.bounds.NodeGroup, act.ReplaceNode, &left, move)
		if err == nil || is(err, problem.OutsideWindow) {
			u.surged = slices.DeleteFunc(u.surged, func(name string) bool { return name == move.Name })
		}
		if err != nil || left == 0 {
			return err
		}
		if err := u.safePoint(ctx); err != nil {
			return err
		}
	}
}

func (u *upgradeRun) replaceNodeGroup(ctx workflow.Context, s step, move *plan.Move) error {
	replacement := move.Replacement
	if replacement.Discard {
		if err := u.remove(ctx, s, plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: replacement.New.Name}}); err != nil {
			return err
		}
	}
	if err := u.createNodeGroup(ctx, s, replacement.New); err != nil {
		return err
	}
	if err := u.safePoint(ctx); err != nil {
		return err
	}
	return u.retire(ctx, s, replacement.Old)
}

// uncordonNodes uncordons what this run cordoned, even after a cancel. It deletes nothing, so a spare node stays.
func (r *run) uncordonNodes(ctx workflow.Context) {
	if !r.cordoned {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := step{run: r, Step: &Step{Title: "Uncordon nodes"}}
	if err := s.call(ctx, undo, r.bounds.Read, act.Uncordon).Get(ctx, nil); err != nil {
		r.leftOver = append(r.leftOver, "nodes with the annotation eksflow.io/cordoned may still be cordoned")
	}
	slices.Sort(r.surged)
	for _, group := range slices.Compact(r.surged) {
		r.leftOver = append(r.leftOver, "Auto Scaling group "+group+" may have one node more than its size, until a later run finishes its roll")
	}
	r.cordoned, r.surged = false, nil
}
