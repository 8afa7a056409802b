package workflows

import (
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
	closes, err := u.RequireOpenWindow(ctx, u.windows)
	if err != nil {
		return err
	}
	return run.Perform(ctx, u.Run, plan.KindOf[plan.VersionUpdate](action.Kind), action,
		func(ctx workflow.Context, s run.Step, update plan.VersionUpdate) error {
			u.progress.Unverified = true
			s.Resumable = update.Disruptive()
			s.WindowCloses = closes
			defer u.noteUpdate(update)
			if err := do(ctx, s, &update); err != nil {
				return err
			}
			u.Status.Versions = plan.UpdatePins(u.Status.Versions, update)
			return nil
		})
}

// noteUpdate tells the gate about an update, whether or not it succeeded.
func (u *upgradeRun) noteUpdate(update plan.VersionUpdate) {
	var what string
	switch update.Kind {
	case api.ResourceControlPlane:
		what = "the control plane's update to " + update.To
	case api.ResourceAddon:
		what = "the add-ons for " + u.hop.Expect.Version.String()
	default:
		what = fmt.Sprintf("the update of %s to %s", update.Resource, update.To)
		if update.From == update.To && update.Image.IsSet() {
			what = "the patch of " + update.String()
		}
	}
	u.Gate.NoteChange(what)
	// Without a hold, these start as soon as the control plane is upgraded, so a gate cannot tell which of the two
	// caused a regression.
	if u.hop.Await != nil && !update.Disruptive() && (!u.hop.HoldsDrift || u.Holds.AnyLost()) {
		u.Gate.NoteChange(selfReplacement)
	}
}

const selfReplacement = "node replacements by Karpenter or Auto Mode"

// skewErrorPattern matches EKS's error about node groups that are too far behind.
var skewErrorPattern = regexp.MustCompile(`(?i)node ?group.*version`)

func (u *upgradeRun) controlPlane(hop plan.Hop) run.Stage {
	return run.ForEach(plan.UpdateControlPlane.Is, 1, func(ctx workflow.Context, action api.Action) error {
		return u.updateControlPlane(ctx, hop, action)
	})
}

func (u *upgradeRun) updateControlPlane(ctx workflow.Context, hop plan.Hop, action api.Action) error {
	refused := false
	err := u.runUpdate(ctx, action, func(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
		timeout := u.Timeouts.ControlPlane
		if update.Rollback && hop.Await != nil {
			timeout = u.Timeouts.NodeGroup // EKS rolls Auto Mode's nodes back within this update.
		}
		err := s.UpdateEKS(ctx, timeout, acts.StartControlPlaneUpgrade, update)
		_, message := run.DescribeError(err)
		refused = run.HasKind(err, problem.Rejected) && skewErrorPattern.MatchString(message)
		return err
	})
	if refused && u.strategy.NodeRolls == api.RollFewest && hop.Lag > 1 &&
		(u.progress.Skew == 0 || hop.Lag <= u.progress.Skew) {
		u.progress.Skew = hop.Lag - 1
		return run.EndHop(run.HopReplan)
	}
	return err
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
		return u.blockOnFailure(u.runUpdate(ctx, action, updaterOf(action)), action.Title, action.Target)
	}
	return run.ForEach(func(action api.Action) bool { return updaterOf(action) != nil }, limit, replace)
}

// evictionFailure matches EKS's code for a refused eviction, and the message of eksflow's own stalled drain.
var evictionFailure = regexp.MustCompile(`PodEvictionFailure|to be evicted`)

// blockOnFailure turns the failure of a step that replaces nodes into a block. Resume can skip those nodes, or force a
// group whose pods could not be evicted.
func (u *upgradeRun) blockOnFailure(err error, title string, target api.Resource) error {
	var forceable []string
	_, message := run.DescribeError(err)
	isGroup := target.Kind == api.ResourceNodeGroup || target.Kind == api.ResourceScalingGroup
	if isGroup && evictionFailure.MatchString(message) {
		forceable = []string{target.Name}
	}
	return run.AsBlocked(err, title, func() {
		u.progress.Skipped = append(u.progress.Skipped, target)
		u.noteSkippedStep(title) // Verification would miss old nodes that are on the target minor.
	}, forceable...)
}

func (u *upgradeRun) noteSkippedStep(title string) {
	u.NoteLeftover("the step \"" + title + "\" failed, and was skipped")
}
