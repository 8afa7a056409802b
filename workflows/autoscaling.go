package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// rollScalingGroup replaces an Auto Scaling group's old nodes in waves. A blocked roll leaves its settings in place for
// the resume.
func (u *upgradeRun) rollScalingGroup(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	s.NoteSurge(update.Name)
	err := s.Write(ctx, run.DrainWrite, u.Timeouts.NodeGroup, acts.SuspendScalingGroup, nil, update.Name)
	if err != nil {
		return err
	}
	err = s.Write(ctx, run.AWSWrite, u.Timeouts.Busy, acts.UpdateScalingGroupTemplate, &update.TemplateVersion, update)
	if err != nil {
		return err
	}
	u.Status.Versions = plan.UpdatePins(u.Status.Versions, *update)
	stopped := run.Repeat(ctx, s, &groupRoll{Update: *update}, ReplaceWaves)
	if stopped != nil && !run.IsInterruption(stopped) {
		return stopped
	}
	// A pause or a closed window may last for days, so the group gets its own size and settings back meanwhile.
	if stopped != nil {
		if err := removeUnusedNodes(ctx, s, *update); err != nil {
			return err
		}
	}
	if err := s.Write(ctx, run.KubernetesWrite, u.Timeouts.Busy, acts.RestoreNodes, nil, update.Name); err != nil {
		return err
	}
	if err := s.Write(ctx, run.AWSWrite, u.Timeouts.Busy, acts.RestoreScalingGroup, nil, update.Name); err != nil {
		return err
	}
	return stopped
}

// groupRoll is how far an Auto Scaling group's roll has come.
type groupRoll struct {
	Update       plan.VersionUpdate `json:"update"`
	CanaryPassed bool               `json:"canaryPassed,omitempty"`
}

// Next replaces one wave, and ends with a safe point.
func (g *groupRoll) Next(ctx workflow.Context, s run.Step) (done bool, err error) {
	var wave *nodes.Wave
	err = s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.SurgeNodes, &wave, g.Update, !g.CanaryPassed)
	if err != nil || wave == nil {
		return err == nil, err
	}
	if err := removeWave(ctx, s, g.Update, *wave); err != nil {
		return false, err
	}
	g.CanaryPassed = g.CanaryPassed || !wave.Surplus
	return false, s.SafePoint(ctx)
}

// ReplaceWaves is the child workflow in which a long run rolls an Auto Scaling group.
func ReplaceWaves(ctx workflow.Context, in run.ChildInput[*groupRoll]) (run.ChildResult[*groupRoll], error) {
	return run.ExecuteChild(ctx, in)
}

// removeWave drains a wave's nodes, and terminates them only after their pods are Ready elsewhere.
func removeWave(ctx workflow.Context, s run.Step, update plan.VersionUpdate, wave nodes.Wave) error {
	podsLeftOn, err := drainWave(ctx, s, wave)
	if err != nil {
		return err
	}
	err = s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.TerminateNodes, nil, update, wave)
	if err != nil || len(podsLeftOn) == 0 {
		return err
	}
	return s.Gate.CheckNode(ctx, s, "terminating "+wave.String())
}

// removeUnusedNodes removes the empty nodes that were launched for the next wave.
func removeUnusedNodes(ctx workflow.Context, s run.Step, update plan.VersionUpdate) error {
	var wave *nodes.Wave
	err := s.Write(ctx, run.AWSWrite, s.Timeouts.Busy, acts.FindUnusedNodes, &wave, update)
	if err != nil || wave == nil {
		return err
	}
	return removeWave(ctx, s, update, *wave)
}
