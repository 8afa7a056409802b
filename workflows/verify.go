package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
)

// verify returns a hop's verification, which does nothing if an operator has skipped it.
func (u *upgradeRun) verify(hop plan.Hop) routine {
	return func(ctx workflow.Context) error {
		title := verifyTitle(hop.Expect)
		if slices.Contains(u.status.Skipped, title) {
			return nil
		}
		u.progress.Unverified = true
		return asBlocked(verifyCluster(ctx, u.run, hop.Expect), title, func() {
			u.leftovers = append(u.leftovers, "the verification on "+hop.Expect.Version.String()+" failed, and was skipped")
		})
	}
}

func verifyCluster(ctx workflow.Context, r *run, expect plan.Expectation) error {
	return r.step(ctx, verifyTitle(expect), func(s step) error {
		// Only the last hop's list of what is left behind still holds.
		r.status.Attention, s.resumable = nil, r.inHops
		return s.call(ctx, kubernetesRead, r.timeouts.Verify, act.Verify, expect).Get(ctx, &r.status.Attention)
	})
}

func verifyTitle(expect plan.Expectation) string {
	if expect.Server != 0 && expect.Server != expect.Version {
		return fmt.Sprintf("Verify that nodes and add-ons are compatible with %s", expect.Version)
	}
	return fmt.Sprintf("Verify server, nodes and add-ons on %s", expect.Version)
}
