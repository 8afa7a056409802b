package workflows

import (
	"regexp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// mover carries out one move. It may fill in what only the move itself settles, such as a template's version.
type mover func(workflow.Context, step, *plan.Move) error

// move does one action within a maintenance window, and records the version that it leaves.
func (c *course) move(ctx workflow.Context, action plan.Action, do mover) error {
	closes, err := c.admit(ctx)
	if err != nil {
		return err
	}
	return carryOut(ctx, c.run, plan.KindOf[plan.Move](action.Kind), action, func(ctx workflow.Context, s step, move plan.Move) error {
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
	return stage{pick: where(plan.MoveControlPlane.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error { return c.moveControlPlane(ctx, hop, action) })
	}}
}

func (c *course) moveControlPlane(ctx workflow.Context, hop plan.Hop, action plan.Action) error {
	refused := false
	err := c.move(ctx, action, func(ctx workflow.Context, s step, move *plan.Move) error {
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
}

func (c *course) addons(hop plan.Hop) stage {
	update := func(ctx workflow.Context, s step, move *plan.Move) error {
		c.ungated = "the add-ons for " + hop.Expect.Version.String()
		fillInValues(&move.Settings, move.Name, c.fileAddons)
		return s.update(ctx, c.bounds.Addon, act.StartAddonUpdate, move)
	}
	return stage{pick: where(plan.UpdateAddon.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error { return c.move(ctx, action, update) })
	}}
}

// nodeGroups moves managed groups and Auto Scaling groups, side by side if the request says so.
func (c *course) nodeGroups() stage {
	return c.nodes(c.manner.MaxParallelNodeGroups, map[plan.KindOf[plan.Move]]mover{
		plan.RollNodeGroup:    c.rollNodeGroup,
		plan.ReplaceNodeGroup: c.replaceNodeGroup,
		plan.RollScalingGroup: c.rollScalingGroup,
	})
}

func (c *course) fargatePods() stage {
	return c.nodes(1, map[plan.KindOf[plan.Move]]mover{
		plan.RecreateFargatePods: func(ctx workflow.Context, s step, move *plan.Move) error {
			return s.write(ctx, drainWrite, c.bounds.NodeGroup, act.RecreateFargatePods, nil, move)
		},
	})
}

// nodes is a stage of moves that replace nodes. One that fails blocks the run, and may be skipped.
func (c *course) nodes(limit int, movers map[plan.KindOf[plan.Move]]mover) stage {
	moverOf := func(action plan.Action) mover { return movers[plan.KindOf[plan.Move](action.Kind)] }
	replace := func(ctx workflow.Context, action plan.Action) error {
		err := c.move(ctx, action, func(ctx workflow.Context, s step, move *plan.Move) error {
			c.ungated = "the nodes' move to " + move.To
			return moverOf(action)(ctx, s, move)
		})
		return c.skippable(err, action.Title, action.Target)
	}
	return stage{
		pick: where(func(action plan.Action) bool { return moverOf(action) != nil }),
		run: func(ctx workflow.Context, actions []plan.Action) error {
			return inParallel(ctx, limit, actions, replace)
		},
	}
}

func (c *course) skippable(err error, title string, nodes plan.Resource) error {
	return fixable(err, title, func() { c.progress.Skipped = append(c.progress.Skipped, nodes) })
}

// selfReplacingNodes waits for Karpenter and Auto Mode. They heed no window, so neither does the wait.
func (c *course) selfReplacingNodes(hop plan.Hop) stage {
	return always(when(hop.Await != nil, func(ctx workflow.Context) error {
		move := hop.Await
		err := c.step(ctx, move.Title(), func(s step) error {
			c.progress.Unverified, c.ungated, s.resumable = true, "the nodes' move to "+move.To, true
			return s.call(ctx, kubernetesRead, c.bounds.NodeGroup, act.AwaitDrift, move).Get(ctx, nil)
		})
		return c.skippable(err, move.Title(), move.Resource)
	}))
}

// rollNodeGroup goes straight to the version. EKS does not document whether a
// group may skip minors, so if it refuses, the group takes them one by one.
func (c *course) rollNodeGroup(ctx workflow.Context, s step, move *plan.Move) error {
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

func (c *course) replaceNodeGroup(ctx workflow.Context, s step, move *plan.Move) error {
	replacement := move.Replacement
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
