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
		return run.AsBlocked(verifyCluster(ctx, u.Run, hop.Expect), title, func() {
			u.Leftovers = append(u.Leftovers,
				"the verification on "+hop.Expect.Version.String()+" failed, and was skipped")
		})
	}
}

func verifyCluster(ctx workflow.Context, r *run.Run, expect plan.Expectation) error {
	return r.Step(ctx, verifyTitle(expect), func(s run.Step) error {
		// Only the last hop's list of what is left behind still holds.
		r.Status.Attention, s.Resumable = nil, r.InHops
		return s.Call(ctx, run.KubernetesRead, r.Timeouts.Verify, run.Act.Verify, expect).Get(ctx, &r.Status.Attention)
	})
}

func verifyTitle(expect plan.Expectation) string {
	if expect.Server != 0 && expect.Server != expect.Version {
		return fmt.Sprintf("Verify that nodes and add-ons are compatible with %s", expect.Version)
	}
	return fmt.Sprintf("Verify server, nodes and add-ons on %s", expect.Version)
}
