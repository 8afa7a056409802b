package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/hooks"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// releasesAt returns the stage that moves the releases of a point, one at a time.
func (u *upgradeRun) releasesAt(point api.Point) run.Stage {
	return run.ForEach(func(a api.Action) bool { return plan.MoveRelease.Is(a) && a.When == point }, 1,
		func(ctx workflow.Context, action api.Action) error {
			return performAtPoint(ctx, u, plan.MoveRelease, action, u.moveRelease)
		})
}

// hooksAt returns the stage that runs the hooks of a point, one at a time.
func (u *upgradeRun) hooksAt(point api.Point) run.Stage {
	return run.ForEach(func(a api.Action) bool { return plan.RunHook.Is(a) && a.When == point }, 1,
		func(ctx workflow.Context, action api.Action) error {
			return performAtPoint(ctx, u, plan.RunHook, action, u.runHook)
		})
}

// performAtPoint starts a move or a hook within a maintenance window. A failed one blocks the run, and may be skipped.
func performAtPoint[T any](
	ctx workflow.Context, u *upgradeRun, kind plan.KindOf[T], action api.Action,
	do func(workflow.Context, run.Step, T) error,
) error {
	if _, err := u.RequireOpenWindow(ctx, u.windows); err != nil {
		return err
	}
	err := run.Perform(ctx, u.Run, kind, action, func(ctx workflow.Context, s run.Step, intent T) error {
		s.Resumable = true
		u.progress.Unverified = u.progress.Unverified || action.When != api.BeforeControlPlane
		defer u.Gate.NoteChange(action.Target.String())
		return do(ctx, s, intent)
	})
	if err == nil {
		u.progress.DoneActions = append(u.progress.DoneActions, action.ID)
	}
	return run.AsBlocked(err, action.Title, func() {
		u.progress.SkippedActions = append(u.progress.SkippedActions, action.ID)
		u.noteSkippedStep(action.Title)
	})
}

func (u *upgradeRun) moveRelease(ctx workflow.Context, s run.Step, move plan.ReleaseMove) error {
	request := deploy.NewMoveRequest(move, u.releases)
	timeout := ownTimeout(u.Timeouts.Item, "item", request.Target().Timeout)
	if err := s.Write(ctx, run.HelmWrite, timeout, acts.MoveRelease, nil, request); err != nil {
		return err
	}
	u.Status.Versions = plan.UpdatePins(u.Status.Versions, move.AsUpdate())
	return nil
}

func (u *upgradeRun) runHook(ctx workflow.Context, s run.Step, intent plan.HookRun) error {
	hook := u.strategy.Hooks[slices.IndexFunc(u.strategy.Hooks, func(h api.Hook) bool { return h.Name == intent.Name })]
	request := hooks.Request{Hook: hook, Hop: intent.Hop}
	timeout := ownTimeout(u.Timeouts.Hook, "hook", hook.Timeout)
	switch {
	case hook.WaitFor != nil:
		return u.Gate.UnlessRegressed(ctx, func(ctx workflow.Context) workflow.Future {
			s.ShowWait(ctx, "", timeout.Limit)
			return s.Schedule(ctx, run.KubernetesRead, timeout, s.Title, acts.AwaitHook, request)
		})
	case hook.URL != "":
		return s.Write(ctx, run.HookCall, timeout, acts.CallHook, nil, request)
	}
	return s.Write(ctx, run.KubernetesWrite, timeout, acts.RunHookJob, nil, request)
}

// ownTimeout returns the timeout that an item or a hook sets for itself, or else the run's.
func ownTimeout(runs spec.Timeout, what string, own api.Duration) spec.Timeout {
	if own == 0 {
		return runs
	}
	return spec.Timeout{Name: runs.Name + ", or the " + what + "'s own timeout", Limit: own}
}

// recordHooks returns the stage that records a hop's hooks in the cluster. It runs when the hop starts, so that a later
// run knows what is left, and after the control plane, so that a later run can tell a hop that was rolled back.
func (u *upgradeRun) recordHooks(hop plan.Hop) run.Stage {
	return run.Always(run.When(hop.RecordsHooks, func(ctx workflow.Context) error {
		var planned []string
		for _, action := range run.Where(plan.RunHook.Is)(u.hopActions) {
			planned = append(planned, action.Target.Name)
		}
		s := u.UnlistedStep("Record the hop's hooks")
		if hop.Patch != "" {
			err := s.Call(ctx, run.KubernetesWrite, u.Timeouts.Read, acts.BeginPatchHooks, nil, hop.Version, hop.Patch,
				planned)
			if err != nil {
				return err
			}
		}
		return s.Call(ctx, run.KubernetesWrite, u.Timeouts.Read, acts.RecordHop, nil, hop.Version, planned)
	}))
}

// replanBeforeControlPlane ends the hop if releases have moved or hooks have run before its control plane, so that the
// preflight sees their result before the one-way step.
func (u *upgradeRun) replanBeforeControlPlane(workflow.Context) error {
	early := func(a api.Action) bool { return a.When == api.BeforeControlPlane }
	if slices.ContainsFunc(u.hopActions, early) && slices.ContainsFunc(u.hopActions, plan.UpdateControlPlane.Is) {
		return run.EndHop(run.HopReplan)
	}
	return nil
}

// replanBeforeNodes ends the hop if a release or a hook since the control plane may have fixed a finding, so that the
// preflight sees whether it did before a node is replaced.
func (u *upgradeRun) replanBeforeNodes(workflow.Context) error {
	between := func(a api.Action) bool { return a.When == api.AfterControlPlane || a.When == api.BeforeNodes }
	if u.awaitsFix && slices.ContainsFunc(u.hopActions, between) {
		return run.EndHop(run.HopReplan)
	}
	return nil
}
