package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// verify returns a hop's verification, which does nothing if an operator has skipped it.
func (u *upgradeRun) verify(hop plan.Hop) run.Routine {
	return func(ctx workflow.Context) error {
		title := verifyTitle(hop.Expect)
		if slices.Contains(u.Status.Skipped, title) {
			return nil
		}
		u.progress.Unverified = true
		return run.AsBlocked(verifyCluster(ctx, u.Run, hop.Expect, true), title, func() {
			u.NoteLeftover(
				"the verification on " + hop.Expect.Version.String() + " failed, and was skipped")
		})
	}
}

// verifyAgain repeats the last hop's verification, after an apply's later changes.
func (u *upgradeRun) verifyAgain(ctx workflow.Context) error {
	return verifyCluster(ctx, u.Run, u.hop.Expect, false)
}

// verifyCluster is the step that waits until the cluster meets an expectation. resumable is set if the caller turns a
// failure into a block.
func verifyCluster(ctx workflow.Context, r *run.Run, expect plan.Expectation, resumable bool) error {
	return r.Step(ctx, verifyTitle(expect), func(s run.Step) error {
		// Only the last hop's list of what is left behind still holds.
		r.Status.Attention = nil
		s.Resumable = resumable
		return s.Call(ctx, run.KubernetesRead, r.Timeouts.Verify, acts.Verify, &r.Status.Attention, expect)
	})
}

func verifyTitle(expect plan.Expectation) string {
	if expect.Server != 0 && expect.Server != expect.Version {
		return fmt.Sprintf("Verify that nodes and add-ons are compatible with %s", expect.Version)
	}
	return fmt.Sprintf("Verify server, nodes and add-ons on %s", expect.Version)
}
