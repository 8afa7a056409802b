package workflows

import (
	"fmt"
	"regexp"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// mover carries out one move. It may fill in what only the move itself settles, such as a template's version.
type mover func(workflow.Context, step, *plan.Move) error

// move does one action within a maintenance window, and records the version that it leaves.
func (u *upgradeRun) move(ctx workflow.Context, action plan.Action, do mover) error {
	closes, err := u.admit(ctx)
	if err != nil {
		return err
	}
	return carryOut(ctx, u.run, plan.KindOf[plan.Move](action.Kind), action, func(ctx workflow.Context, s step, move plan.Move) error {
		u.progress.Unverified, s.resumable, s.notAfter = true, move.Disruptive(), closes
		defer u.moved(move)
		if err := do(ctx, s, &move); err != nil {
			return err
		}
		u.status.Versions = plan.Pinned(u.status.Versions, move)
		return nil
	})
}

// moved tells the gate of a move, however that ended.
func (u *upgradeRun) moved(move plan.Move) {
	what := fmt.Sprintf("the move of %s to %s", move.Resource, move.To)
	switch move.Part {
	case plan.ControlPlanePart:
		what = "the control plane's move to " + move.To
	case plan.AddonPart:
		what = "the add-ons for " + u.hop.Expect.Version.String()
	}
	u.gate.changed(what)
	// These begin as soon as the control plane has moved, so a gate cannot tell their harm from the move's.
	if u.hop.Await != nil && !move.Disruptive() {
		u.gate.changed(selfReplacement)
	}
}

const selfReplacement = "node replacements by Karpenter or Auto Mode"

// skewRefusal is EKS's complaint about node groups that are too far behind.
var skewRefusal = regexp.MustCompile(`(?i)node ?group.*version`)

func (u *upgradeRun) controlPlane(hop plan.Hop) stage {
	return stage{pick: where(plan.MoveControlPlane.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error { return u.moveControlPlane(ctx, hop, action) })
	}}
}

func (u *upgradeRun) moveControlPlane(ctx workflow.Context, hop plan.Hop, action plan.Action) error {
	refused := false
	err := u.move(ctx, action, func(ctx workflow.Context, s step, move *plan.Move) error {
		bound := u.bounds.ControlPlane
		if move.Back && hop.Await != nil {
			bound = u.bounds.NodeGroup // EKS takes Auto Mode's nodes back within this update.
		}
		err := s.update(ctx, bound, act.StartControlPlaneUpgrade, move)
		_, message := explain(err)
		refused = is(err, problem.Rejected) && skewRefusal.MatchString(message)
		return err
	})
	if refused && u.manner.NodeRolls == spec.Fewest && hop.Lag > 1 && (u.progress.Skew == 0 || hop.Lag <= u.progress.Skew) {
		u.progress.Skew = hop.Lag - 1
		return earlyEnd(hopReplan)
	}
	return err
}

func (u *upgradeRun) addons() stage {
	update := func(ctx workflow.Context, s step, move *plan.Move) error {
		fillInValues(&move.Settings, move.Name, u.fileAddons)
		return s.update(ctx, u.bounds.Addon, act.StartAddonUpdate, move)
	}
	return stage{pick: where(plan.UpdateAddon.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error { return u.move(ctx, action, update) })
	}}
}

// nodeGroups moves managed groups and Auto Scaling groups, side by side if the request says so.
func (u *upgradeRun) nodeGroups() stage {
	return u.nodes(u.manner.MaxParallelNodeGroups, map[plan.KindOf[plan.Move]]mover{
		plan.RollNodeGroup:    u.rollNodeGroup,
		plan.ReplaceNodeGroup: u.replaceNodeGroup,
		plan.RollScalingGroup: u.rollScalingGroup,
	})
}

func (u *upgradeRun) fargatePods() stage {
	return u.nodes(1, map[plan.KindOf[plan.Move]]mover{
		plan.RecreateFargatePods: u.recreateFargatePods,
	})
}

// nodes is a stage of moves that replace nodes, each behind the gate. One that fails blocks the run, and may be skipped.
func (u *upgradeRun) nodes(limit int, movers map[plan.KindOf[plan.Move]]mover) stage {
	moverOf := func(action plan.Action) mover { return movers[plan.KindOf[plan.Move](action.Kind)] }
	replace := func(ctx workflow.Context, action plan.Action) error {
		if err := when(!u.gate.rollingBack, u.gate.check)(ctx); err != nil {
			return err
		}
		return u.skippable(u.move(ctx, action, moverOf(action)), action.Title, action.Target)
	}
	return stage{
		pick: where(func(action plan.Action) bool { return moverOf(action) != nil }),
		run: func(ctx workflow.Context, actions []plan.Action) error {
			return inParallel(ctx, limit, actions, replace)
		},
	}
}

func (u *upgradeRun) skippable(err error, title string, nodes plan.Resource) error {
	return fixable(err, title, func() { u.progress.Skipped = append(u.progress.Skipped, nodes) })
}

// selfReplacingNodes waits for Karpenter and Auto Mode. They heed no window, so neither does the wait.
func (u *upgradeRun) selfReplacingNodes(hop plan.Hop) stage {
	return always(when(hop.Await != nil, func(ctx workflow.Context) error {
		move := hop.Await
		err := u.step(ctx, move.Title(), func(s step) error {
			u.progress.Unverified, s.resumable = true, true
			defer u.gate.changed(selfReplacement)
			return u.gate.unlessRegressed(ctx, func(ctx workflow.Context) workflow.Future {
				return s.call(ctx, driftWait, u.bounds.NodeGroup, act.AwaitDrift, move)
			})
		})
		return u.skippable(err, move.Title(), move.Resource)
	}))
}

// rollNodeGroup goes straight to the version. EKS does not document whether a
// group may skip minors, so if it refuses, the group takes them one by one.
func (u *upgradeRun) rollNodeGroup(ctx workflow.Context, s step, move *plan.Move) error {
	from, to := spec.MinorOf(move.From), spec.MinorOf(move.To)
	refusal := s.update(ctx, u.bounds.NodeGroup, act.StartNodeGroupRoll, move)
	if !is(refusal, problem.Rejected) || move.CustomAMI || to-from < 2 {
		return refusal
	}
	for v := from + 1; v < to; v++ {
		between := plan.Move{Resource: move.Resource, From: (v - 1).String(), To: v.String(), Force: move.Force}
		err := s.update(ctx, u.bounds.NodeGroup, act.StartNodeGroupRoll, between)
		if v == from+1 && is(err, problem.Rejected) {
			return refusal // The stride was not the cause, and EKS may refuse any version but the cluster's.
		}
		if err != nil {
			return err
		}
		if err := u.safePoint(ctx); err != nil {
			return err
		}
	}
	return s.update(ctx, u.bounds.NodeGroup, act.StartNodeGroupRoll, move)
}
