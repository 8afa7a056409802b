package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// holdNodePools returns the stage that keeps NodePools from replacing their nodes before their turn.
func (u *upgradeRun) holdNodePools(hop plan.Hop) run.Stage {
	return run.ForEach(plan.HoldNodePools.Is, 1, func(ctx workflow.Context, action api.Action) error {
		if _, err := u.RequireOpenWindow(ctx, u.windows); err != nil {
			return err
		}
		var held []string
		err := run.Perform(ctx, u.Run, plan.HoldNodePools, action,
			func(ctx workflow.Context, s run.Step, intent plan.PoolHold) (err error) {
				s.Resumable = true
				held, err = u.Holds.Hold(ctx, s, intent)
				return err
			})
		return u.afterHold(hop, action.Title, held, err)
	})
}

// holdNewNodePools returns the stage that holds the pools that have appeared since the hop began, just before its
// control plane moves.
func (u *upgradeRun) holdNewNodePools(hop plan.Hop) run.Stage {
	const title = "Hold the drift of new NodePools"
	return run.Always(func(ctx workflow.Context) error {
		if !hop.HoldsDrift || !slices.ContainsFunc(u.hopActions, plan.UpdateControlPlane.Is) {
			return nil
		}
		if _, err := u.RequireOpenWindow(ctx, u.windows); err != nil {
			return err
		}
		held, err := u.Holds.Hold(ctx, u.UnlistedStep(title), plan.PoolHold{})
		return u.afterHold(hop, title, held, err)
	})
}

// afterHold blocks the run if a hold failed, and plans again if it took in a pool that has no turn in the plan.
func (u *upgradeRun) afterHold(hop plan.Hop, title string, held []string, err error) error {
	unplanned := func(pool string) bool { return !slices.Contains(hop.HeldPools, pool) }
	if err == nil && !u.Gate.RollingBack && slices.ContainsFunc(held, unplanned) {
		return run.EndHop(run.HopReplan)
	}
	return run.AsBlocked(err, title, func() {
		u.progress.HoldSkipped = true
		u.NoteLeftover("the hold on NodePools failed, and was skipped, so their nodes were replaced without gates")
	})
}

// nodePools returns the stage that releases NodePools one at a time, with a health check before each. A failed one
// blocks the run. If it is skipped, it stays held.
func (u *upgradeRun) nodePools(hop plan.Hop) run.Stage {
	return run.ForEach(plan.ReleaseNodePool.Is, 1, func(ctx workflow.Context, action api.Action) error {
		if err := run.InOrder(ctx, run.When(!u.Gate.RollingBack, u.Gate.Check), u.Holds.Check); err != nil {
			return err
		}
		closes, err := u.RequireOpenWindow(ctx, u.windows)
		if err != nil {
			return err
		}
		err = run.Perform(ctx, u.Run, plan.ReleaseNodePool, action,
			func(ctx workflow.Context, s run.Step, release plan.PoolRelease) error {
				s.Resumable = true
				s.WindowCloses = closes
				u.progress.Unverified = u.progress.Unverified || action.Disruptive
				defer u.Gate.NoteChange("the release of " + action.Target.String())
				err := u.releasePool(ctx, s, release)
				if err != nil && hop.HoldsDrift {
					u.Holds.HoldAgain(ctx, release.Pool)
				}
				return err
			})
		if err == nil {
			u.progress.DoneActions = append(u.progress.DoneActions, action.ID)
		}
		return u.blockOnFailure(err, action.Title, action.Target)
	})
}

func (u *upgradeRun) releasePool(ctx workflow.Context, s run.Step, release plan.PoolRelease) error {
	timeout := u.Timeouts.NodeGroup
	u.Holds.NoteRelease(release.Pool)
	if err := s.Write(ctx, run.DrainWrite, timeout, acts.ReleaseNodePool, nil, release); err != nil {
		return err
	}
	u.Status.Versions = plan.UpdatePins(u.Status.Versions, release.AsUpdate())
	if err := s.UnlessInterrupted(ctx, func(ctx workflow.Context) workflow.Future {
		s.ShowWait(ctx, "", timeout.Limit)
		return s.Schedule(ctx, run.DriftWait, timeout, s.Title, acts.AwaitNodePool, release)
	}); err != nil {
		return err
	}
	return u.liftHold(ctx, s, release.Pool)
}

func (u *upgradeRun) liftHold(ctx workflow.Context, s run.Step, pool string) error {
	u.Holds.NoteRelease(pool)
	return s.Write(ctx, run.KubernetesWrite, u.Timeouts.Read, acts.LiftHold, nil, pool)
}

// selfReplacingNodes returns the stage that waits for the nodes of Karpenter and Auto Mode that no hold controls. They
// ignore maintenance windows, so it does too.
func (u *upgradeRun) selfReplacingNodes(hop plan.Hop) run.Stage {
	return run.Always(run.When(hop.Await != nil, func(ctx workflow.Context) error {
		update := hop.Await
		err := u.Step(ctx, update.Title(), func(s run.Step) error {
			u.progress.Unverified = true
			s.Resumable = true
			defer u.Gate.NoteChange(selfReplacement)
			return u.Gate.UnlessRegressed(ctx, func(ctx workflow.Context) workflow.Future {
				s.ShowWait(ctx, "", u.Timeouts.NodeGroup.Limit)
				return s.Schedule(ctx, run.DriftWait, u.Timeouts.NodeGroup, s.Title, acts.AwaitDrift, update,
					u.progress.Skipped)
			})
		})
		return u.blockOnFailure(err, update.Title(), update.Resource)
	}))
}
