package workflows

import (
	"errors"
	"fmt"
	"regexp"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// updater runs one version update. It may fill in what only the update decides, such as a launch template's version.
type updater func(workflow.Context, step, *plan.VersionUpdate) error

// runUpdate runs one version update within a maintenance window, and records the new version.
func (u *upgradeRun) runUpdate(ctx workflow.Context, action plan.Action, do updater) error {
	closes, err := u.requireOpenWindow(ctx)
	if err != nil {
		return err
	}
	return runAction(ctx, u.run, plan.KindOf[plan.VersionUpdate](action.Kind), action, func(ctx workflow.Context, s step, move plan.VersionUpdate) error {
		u.progress.Unverified, s.resumable, s.notAfter = true, move.Disruptive(), closes
		defer u.noteUpdate(move)
		if err := do(ctx, s, &move); err != nil {
			return err
		}
		u.status.Versions = plan.UpdatePins(u.status.Versions, move)
		return nil
	})
}

// noteUpdate tells the gate about an update, whether or not it succeeded.
func (u *upgradeRun) noteUpdate(move plan.VersionUpdate) {
	what := fmt.Sprintf("the update of %s to %s", move.Resource, move.To)
	switch move.Kind {
	case plan.ResourceControlPlane:
		what = "the control plane's update to " + move.To
	case plan.ResourceAddon:
		what = "the add-ons for " + u.hop.Expect.Version.String()
	}
	u.gate.noteChange(what)
	// These start as soon as the control plane is upgraded, so a gate cannot tell which of the two caused a
	// regression.
	if u.hop.Await != nil && !move.Disruptive() {
		u.gate.noteChange(selfReplacement)
	}
}

const selfReplacement = "node replacements by Karpenter or Auto Mode"

// skewErrorPattern matches EKS's error about node groups that are too far behind.
var skewErrorPattern = regexp.MustCompile(`(?i)node ?group.*version`)

func (u *upgradeRun) controlPlane(hop plan.Hop) stage {
	return stage{pick: where(plan.UpdateControlPlane.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error { return u.updateControlPlane(ctx, hop, action) })
	}}
}

func (u *upgradeRun) updateControlPlane(ctx workflow.Context, hop plan.Hop, action plan.Action) error {
	refused := false
	err := u.runUpdate(ctx, action, func(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
		timeout := u.timeouts.ControlPlane
		if move.Rollback && hop.Await != nil {
			timeout = u.timeouts.NodeGroup // EKS rolls Auto Mode's nodes back within this update.
		}
		err := s.updateEKS(ctx, timeout, act.StartControlPlaneUpgrade, move)
		_, message := describeError(err)
		refused = hasKind(err, problem.Rejected) && skewErrorPattern.MatchString(message)
		return err
	})
	if refused && u.strategy.NodeRolls == spec.Fewest && hop.Lag > 1 && (u.progress.Skew == 0 || hop.Lag <= u.progress.Skew) {
		u.progress.Skew = hop.Lag - 1
		return hopEndError(hopReplan)
	}
	return err
}

func (u *upgradeRun) addons() stage {
	update := func(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
		fillInValues(&move.Settings, move.Name, u.fileAddons)
		return s.updateEKS(ctx, u.timeouts.Addon, act.StartAddonUpdate, move)
	}
	return stage{pick: where(plan.UpdateAddon.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error { return u.runUpdate(ctx, action, update) })
	}}
}

// nodeGroups returns the stage that updates managed groups and Auto Scaling groups, in parallel if the request allows.
func (u *upgradeRun) nodeGroups() stage {
	return u.nodes(u.strategy.MaxParallelNodeGroups, map[plan.KindOf[plan.VersionUpdate]]updater{
		plan.RollNodeGroup:    u.rollNodeGroup,
		plan.ReplaceNodeGroup: u.replaceNodeGroup,
		plan.RollScalingGroup: u.rollScalingGroup,
	})
}

func (u *upgradeRun) fargatePods() stage {
	return u.nodes(1, map[plan.KindOf[plan.VersionUpdate]]updater{
		plan.RecreateFargatePods: recreateFargatePods,
	})
}

// nodes returns a stage that replaces nodes, with a health check before each update. A failed one blocks the run, and
// may be skipped.
func (u *upgradeRun) nodes(limit int, updaters map[plan.KindOf[plan.VersionUpdate]]updater) stage {
	updaterOf := func(action plan.Action) updater { return updaters[plan.KindOf[plan.VersionUpdate](action.Kind)] }
	replace := func(ctx workflow.Context, action plan.Action) error {
		if err := when(!u.gate.rollingBack, u.gate.check)(ctx); err != nil {
			return err
		}
		return u.skippable(u.runUpdate(ctx, action, updaterOf(action)), action.Title, action.Target)
	}
	return stage{
		pick: where(func(action plan.Action) bool { return updaterOf(action) != nil }),
		run: func(ctx workflow.Context, actions []plan.Action) error {
			return inParallel(ctx, limit, actions, replace)
		},
	}
}

// evictionFailure matches EKS's code for a refused eviction, and the message of eksflow's own stalled drain.
var evictionFailure = regexp.MustCompile(`PodEvictionFailure|to be evicted`)

// skippable turns the failure of a step that replaces nodes into a block. Resume can skip those nodes, or force a
// group whose pods could not be evicted.
func (u *upgradeRun) skippable(err error, title string, target plan.Resource) error {
	_, message := describeError(err)
	isGroup := target.Kind == plan.ResourceNodeGroup || target.Kind == plan.ResourceScalingGroup
	err = asBlocked(err, title, func() { u.progress.Skipped = append(u.progress.Skipped, target) })
	if blocked, ok := errors.AsType[*blockedError](err); ok && blocked.step == title && isGroup && evictionFailure.MatchString(message) {
		blocked.forceable = []string{target.Name}
	}
	return err
}

// selfReplacingNodes returns the stage that waits for Karpenter and Auto Mode. They ignore maintenance windows, so it
// does too.
func (u *upgradeRun) selfReplacingNodes(hop plan.Hop) stage {
	return always(when(hop.Await != nil, func(ctx workflow.Context) error {
		move := hop.Await
		err := u.step(ctx, move.Title(), func(s step) error {
			u.progress.Unverified, s.resumable = true, true
			defer u.gate.noteChange(selfReplacement)
			return u.gate.unlessRegressed(ctx, func(ctx workflow.Context) workflow.Future {
				return s.call(ctx, driftWait, u.timeouts.NodeGroup, act.AwaitDrift, move)
			})
		})
		return u.skippable(err, move.Title(), move.Resource)
	}))
}

// rollNodeGroup updates a group straight to the target version. EKS does not document whether a group may skip minors,
// so if it refuses, the group goes through them one by one.
func (u *upgradeRun) rollNodeGroup(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
	from, to := spec.MinorOf(move.From), spec.MinorOf(move.To)
	refusal := s.updateEKS(ctx, u.timeouts.NodeGroup, act.StartNodeGroupRoll, move)
	if !hasKind(refusal, problem.Rejected) || move.CustomAMI || to-from < 2 {
		return refusal
	}
	for v := from + 1; v < to; v++ {
		between := plan.VersionUpdate{Resource: move.Resource, From: (v - 1).String(), To: v.String(), Force: move.Force}
		err := s.updateEKS(ctx, u.timeouts.NodeGroup, act.StartNodeGroupRoll, between)
		if v == from+1 && hasKind(err, problem.Rejected) {
			return refusal // Skipping minors was not the cause, and EKS may refuse any version but the cluster's.
		}
		if err != nil {
			return err
		}
		if err := u.safePoint(ctx); err != nil {
			return err
		}
	}
	return s.updateEKS(ctx, u.timeouts.NodeGroup, act.StartNodeGroupRoll, move)
}
