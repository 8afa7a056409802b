package workflows

import (
	"regexp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// move makes one move as a step, and records the version that it leaves.
func (c *course) move(ctx workflow.Context, move plan.Move, do func(workflow.Context, step, *plan.Move) error) error {
	// Nodes that replace themselves heed no window, so neither does the wait for them.
	closes, err := c.admit(ctx)
	if err != nil && move.Part != plan.SelfReplacingPart {
		return err
	}
	return c.step(ctx, move.Title(), func(s step) error {
		c.progress.Unverified, s.resumable, s.notAfter = true, move.Disruptive(), closes
		if err := do(ctx, s, &move); err != nil {
			return err
		}
		c.status.Versions = plan.Pinned(c.status.Versions, move)
		return nil
	})
}

// skewRefusal is EKS's complaint about node groups that are too far behind.
var skewRefusal = regexp.MustCompile(`(?i)node ?group.*version`)

func (c *course) controlPlane(hop plan.Hop) stage {
	return when(hop.ControlPlane != nil, func(ctx workflow.Context) error {
		refused := false
		err := c.move(ctx, *hop.ControlPlane, func(ctx workflow.Context, s step, move *plan.Move) error {
			bound := c.bounds.ControlPlane
			if move.Back && hop.Await != nil {
				bound = c.bounds.NodeGroup // EKS takes Auto Mode's nodes back within this update.
			}
			err := s.update(ctx, bound, act.StartControlPlaneUpgrade, move)
			_, message := explain(err)
			refused = is(err, problem.Rejected) && skewRefusal.MatchString(message)
			return err
		})
		if refused && c.manner.NodeRolls == spec.Fewest && hop.Lag > 1 && (c.progress.Skew == 0 || hop.Lag <= c.progress.Skew) {
			c.progress.Skew = hop.Lag - 1
			return errPlanAgain
		}
		if err == nil {
			c.moved, c.ungated = true, "the control plane's move to "+hop.Version.String()
		}
		return err
	})
}

func (c *course) addons(hop plan.Hop) stage {
	return func(ctx workflow.Context) error {
		return inParallel(ctx, 1, hop.Addons, func(ctx workflow.Context, move plan.Move) error {
			return c.move(ctx, move, func(ctx workflow.Context, s step, move *plan.Move) error {
				c.ungated = "the add-ons for " + hop.Expect.Version.String()
				return s.update(ctx, c.bounds.Addon, act.StartAddonUpdate, move)
			})
		})
	}
}

// nodes leaves for last the ones that replace themselves, since they have been at it all along.
func (c *course) nodes(hop plan.Hop) stage {
	replace := func(ctx workflow.Context, move plan.Move) error {
		err := c.move(ctx, move, func(ctx workflow.Context, s step, move *plan.Move) error {
			c.ungated = "the nodes' move to " + move.To
			return c.replaceNodes(ctx, s, move)
		})
		return fixable(err, move.Title(), func() { c.progress.Skipped = append(c.progress.Skipped, move.Resource) })
	}
	return func(ctx workflow.Context) error {
		if err := inParallel(ctx, c.manner.MaxParallelNodeGroups, hop.NodeGroups, replace); err != nil {
			return err
		}
		return inParallel(ctx, 1, slices.Concat(plan.Maybe(hop.Fargate), plan.Maybe(hop.Await)), replace)
	}
}

func (c *course) replaceNodes(ctx workflow.Context, s step, move *plan.Move) error {
	switch {
	case move.Part == plan.ScalingGroupPart:
		return c.rollScalingGroup(ctx, s, move)
	case move.Part == plan.FargatePodsPart:
		return s.write(ctx, drainWrite, c.bounds.NodeGroup, act.RecreateFargatePods, nil, move)
	case move.Part == plan.SelfReplacingPart:
		return s.call(ctx, kubernetesRead, c.bounds.NodeGroup, act.AwaitDrift, move).Get(ctx, nil)
	case move.Replacement != nil:
		return c.replaceNodeGroup(ctx, s, *move.Replacement)
	}
	return c.rollNodeGroup(ctx, s, *move)
}

// rollNodeGroup goes straight to the version. EKS does not document whether a
// group may skip minors, so if it refuses, the group takes them one by one.
func (c *course) rollNodeGroup(ctx workflow.Context, s step, move plan.Move) error {
	from, to := spec.MinorOf(move.From), spec.MinorOf(move.To)
	refusal := s.update(ctx, c.bounds.NodeGroup, act.StartNodeGroupRoll, move)
	if !is(refusal, problem.Rejected) || move.CustomAMI || to-from < 2 {
		return refusal
	}
	for v := from + 1; v < to; v++ {
		between := plan.Move{Resource: move.Resource, From: (v - 1).String(), To: v.String(), Force: move.Force}
		err := s.update(ctx, c.bounds.NodeGroup, act.StartNodeGroupRoll, between)
		if v == from+1 && is(err, problem.Rejected) {
			return refusal // The stride was not the cause, and EKS may refuse any version but the cluster's.
		}
		if err != nil {
			return err
		}
		if err := c.safePoint(ctx); err != nil {
			return err
		}
	}
	return s.update(ctx, c.bounds.NodeGroup, act.StartNodeGroupRoll, move)
}

// rollScalingGroup has a safe point after every node.
func (c *course) rollScalingGroup(ctx workflow.Context, s step, move *plan.Move) error {
	if err := s.write(ctx, awsWrite, c.bounds.Busy, act.PointScalingGroup, &move.TemplateVersion, move); err != nil {
		return err
	}
	c.status.Versions = plan.Pinned(c.status.Versions, *move)
	for {
		var left int
		c.cordoned, c.surged = true, append(c.surged, move.Name)
		err := s.write(ctx, drainWrite, c.bounds.NodeGroup, act.ReplaceNode, &left, move)
		if err == nil || is(err, problem.OutsideWindow) {
			c.surged = slices.DeleteFunc(c.surged, func(name string) bool { return name == move.Name })
		}
		if err != nil || left == 0 {
			return err
		}
		if err := c.safePoint(ctx); err != nil {
			return err
		}
	}
}

func (c *course) replaceNodeGroup(ctx workflow.Context, s step, replacement plan.Replacement) error {
	if replacement.Discard {
		if err := c.remove(ctx, s, plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: replacement.New.Name}}); err != nil {
			return err
		}
	}
	if err := c.createNodeGroup(ctx, s, replacement.New); err != nil {
		return err
	}
	if err := c.safePoint(ctx); err != nil {
		return err
	}
	return c.retire(ctx, s, replacement.Old)
}

// giveBack uncordons what this run cordoned, even after a cancel. It deletes nothing, so a spare node stays.
func (r *run) giveBack(ctx workflow.Context) {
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
