package workflows

import (
	"errors"
	"fmt"
	"regexp"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// updater runs one version update. It may fill in what only the update decides, such as a launch template's version.
type updater func(workflow.Context, run.Step, *plan.VersionUpdate) error

// runUpdate runs one version update within a maintenance window, and records the new version.
func (u *upgradeRun) runUpdate(ctx workflow.Context, action api.Action, do updater) error {
	closes, err := u.requireOpenWindow(ctx)
	if err != nil {
		return err
	}
	return run.RunAction(ctx, u.Run, plan.KindOf[plan.VersionUpdate](action.Kind), action,
		func(ctx workflow.Context, s run.Step, move plan.VersionUpdate) error {
			u.progress.Unverified = true
			s.Resumable = move.Disruptive()
			s.NotAfter = closes
			defer u.noteUpdate(move)
			if err := do(ctx, s, &move); err != nil {
				return err
			}
			u.Status.Versions = plan.UpdatePins(u.Status.Versions, move)
			return nil
		})
}

// noteUpdate tells the gate about an update, whether or not it succeeded.
func (u *upgradeRun) noteUpdate(move plan.VersionUpdate) {
	what := fmt.Sprintf("the update of %s to %s", move.Resource, move.To)
	switch move.Kind {
	case api.ResourceControlPlane:
		what = "the control plane's update to " + move.To
	case api.ResourceAddon:
		what = "the add-ons for " + u.hop.Expect.Version.String()
	}
	u.Gate.NoteChange(what)
	// These start as soon as the control plane is upgraded, so a gate cannot tell which of the two caused a
	// regression.
	if u.hop.Await != nil && !move.Disruptive() {
		u.Gate.NoteChange(selfReplacement)
	}
}

const selfReplacement = "node replacements by Karpenter or Auto Mode"

// skewErrorPattern matches EKS's error about node groups that are too far behind.
var skewErrorPattern = regexp.MustCompile(`(?i)node ?group.*version`)

func (u *upgradeRun) controlPlane(hop plan.Hop) run.Stage {
	return run.Stage{Pick: run.Where(plan.UpdateControlPlane.Is),
		Run: func(ctx workflow.Context, actions []api.Action) error {
			return run.InParallel(ctx, 1, actions, func(ctx workflow.Context, action api.Action) error {
				return u.updateControlPlane(ctx, hop, action)
			})
		}}
}

func (u *upgradeRun) updateControlPlane(ctx workflow.Context, hop plan.Hop, action api.Action) error {
	refused := false
	err := u.runUpdate(ctx, action, func(ctx workflow.Context, s run.Step, move *plan.VersionUpdate) error {
		timeout := u.Timeouts.ControlPlane
		if move.Rollback && hop.Await != nil {
			timeout = u.Timeouts.NodeGroup // EKS rolls Auto Mode's nodes back within this update.
		}
		err := s.UpdateEKS(ctx, timeout, run.Act.StartControlPlaneUpgrade, move)
		_, message := run.DescribeError(err)
		refused = run.HasKind(err, problem.Rejected) && skewErrorPattern.MatchString(message)
		return err
	})
	if refused && u.strategy.NodeRolls == api.Fewest && hop.Lag > 1 &&
		(u.progress.Skew == 0 || hop.Lag <= u.progress.Skew) {
		u.progress.Skew = hop.Lag - 1
		return run.HopEndError(run.HopReplan)
	}
	return err
}

func (u *upgradeRun) addons() run.Stage {
	update := func(ctx workflow.Context, s run.Step, move *plan.VersionUpdate) error {
		fillInValues(&move.Settings, move.Name, u.fileAddons)
		return s.UpdateEKS(ctx, u.Timeouts.Addon, run.Act.StartAddonUpdate, move)
	}
	return run.Stage{Pick: run.Where(plan.UpdateAddon.Is), Run: func(ctx workflow.Context, actions []api.Action) error {
		return run.InParallel(ctx, 1, actions, func(ctx workflow.Context, action api.Action) error {
			return u.runUpdate(ctx, action, update)
		})
	}}
}

// nodeGroups returns the stage that updates managed groups and Auto Scaling groups, in parallel if the request allows.
func (u *upgradeRun) nodeGroups() run.Stage {
	return u.nodes(u.strategy.MaxParallelNodeGroups, map[plan.KindOf[plan.VersionUpdate]]updater{
		plan.RollNodeGroup:    u.rollNodeGroup,
		plan.ReplaceNodeGroup: u.replaceNodeGroup,
		plan.RollScalingGroup: u.rollScalingGroup,
	})
}

func (u *upgradeRun) fargatePods() run.Stage {
	return u.nodes(1, map[plan.KindOf[plan.VersionUpdate]]updater{
		plan.RecreateFargatePods: recreateFargatePods,
	})
}

// nodes returns a stage that replaces nodes, with a health check before each update. A failed one blocks the run, and
// may be skipped.
func (u *upgradeRun) nodes(limit int, updaters map[plan.KindOf[plan.VersionUpdate]]updater) run.Stage {
	updaterOf := func(action api.Action) updater { return updaters[plan.KindOf[plan.VersionUpdate](action.Kind)] }
	replace := func(ctx workflow.Context, action api.Action) error {
		if err := run.When(!u.Gate.RollingBack, u.Gate.Check)(ctx); err != nil {
			return err
		}
		return u.skippable(u.runUpdate(ctx, action, updaterOf(action)), action.Title, action.Target)
	}
	return run.Stage{
		Pick: run.Where(func(action api.Action) bool { return updaterOf(action) != nil }),
		Run: func(ctx workflow.Context, actions []api.Action) error {
			return run.InParallel(ctx, limit, actions, replace)
		},
	}
}

// evictionFailure matches EKS's code for a refused eviction, and the message of eksflow's own stalled drain.
var evictionFailure = regexp.MustCompile(`PodEvictionFailure|to be evicted`)

// skippable turns the failure of a step that replaces nodes into a block. Resume can skip those nodes, or force a
// group whose pods could not be evicted.
func (u *upgradeRun) skippable(err error, title string, target api.Resource) error {
	_, message := run.DescribeError(err)
	isGroup := target.Kind == api.ResourceNodeGroup || target.Kind == api.ResourceScalingGroup
	err = run.AsBlocked(err, title, func() { u.progress.Skipped = append(u.progress.Skipped, target) })
	if blocked, ok := errors.AsType[*run.BlockedError](err); ok && blocked.Step == title &&
		isGroup && evictionFailure.MatchString(message) {
		blocked.Forceable = []string{target.Name}
	}
	return err
}

// selfReplacingNodes returns the stage that waits for Karpenter and Auto Mode. They ignore maintenance windows, so it
// does too.
func (u *upgradeRun) selfReplacingNodes(hop plan.Hop) run.Stage {
	return run.Always(run.When(hop.Await != nil, func(ctx workflow.Context) error {
		move := hop.Await
		err := u.Step(ctx, move.Title(), func(s run.Step) error {
			u.progress.Unverified, s.Resumable = true, true
			defer u.Gate.NoteChange(selfReplacement)
			return u.Gate.UnlessRegressed(ctx, func(ctx workflow.Context) workflow.Future {
				return s.Call(ctx, run.DriftWait, u.Timeouts.NodeGroup, run.Act.AwaitDrift, move)
			})
		})
		return u.skippable(err, move.Title(), move.Resource)
	}))
}
