package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// takeBaseline also tries the user's checks, so that a mistake in one shows before the first change.
func (u *upgradeRun) takeBaseline(ctx workflow.Context) error {
	if u.baseline != nil {
		return nil
	}
	const title = "See what is healthy"
	err := u.step(ctx, title, func(s step) error {
		s.resumable = true
		var proof activities.Proof
		if u.inFleet {
			var err error
			if proof, err = s.readProof(ctx, u.rollout); err != nil {
				return err
			}
		}
		// A fleet's rerun is held to its first run's baseline, or it would take what that broke for normal.
		if err := s.checkHealth(ctx, proof.Baseline, u.ownChecks()); err != nil {
			return err
		}
		if u.baseline = proof.Baseline; u.baseline == nil {
			if err := s.call(ctx, kubernetesRead, u.bounds.Read, act.TakeBaseline).Get(ctx, &u.baseline); err != nil {
				return err
			}
		}
		if !u.inFleet {
			return nil
		}
		return s.call(ctx, kubernetesWrite, u.bounds.Read, act.BeginRollout, u.rollout, u.baseline).Get(ctx, nil)
	})
	return fixable(err, title, func() { u.skipCheck("the health check before the first change") })
}

// gate holds the run until the workloads that were healthy are healthy again, and the user's checks pass.
func (u *upgradeRun) checkGate(ctx workflow.Context) error {
	if u.ungated == "" || u.baseline == nil {
		return nil
	}
	title := "Check health after " + u.ungated
	err := u.step(ctx, title, func(s step) error {
		s.resumable, u.gateFailed = true, true
		return s.checkHealth(ctx, u.baseline, u.ownChecks())
	})
	if err == nil {
		u.ungated, u.gateFailed = "", false
	}
	return fixable(err, title, func() {
		u.skipCheck("the health check after " + u.ungated)
		// What is broken now would otherwise fail every later gate too.
		u.ungated, u.gateFailed, u.baseline = "", false, nil
	})
}

func (u *upgradeRun) skipCheck(what string) {
	u.leftOver, u.skipOwnChecks = append(u.leftOver, what+" failed, and was skipped"), true
}

// ownChecks is empty once after a person has skipped them.
func (u *upgradeRun) ownChecks() []spec.HealthCheck {
	if u.skipOwnChecks {
		u.skipOwnChecks = false
		return nil
	}
	return u.manner.HealthChecks
}

// soak waits out what is left of the time between two hops. A pause does not restart it.
func (u *upgradeRun) soak(ctx workflow.Context) error {
	if u.soakUntil.IsZero() {
		return nil
	}
	title := fmt.Sprintf("Soak on %s for %s", u.expect.Version, u.manner.Soak)
	err := u.step(ctx, title, func(s step) error {
		left := max(u.soakUntil.Sub(workflow.Now(ctx)), time.Millisecond)
		s.waitFor(ctx, "the soak to end", spec.Duration(left))
		if _, err := await(ctx, left, title, func() bool { return u.pausing || u.stopping }); err != nil {
			return err
		}
		return u.safePoint(ctx)
	})
	if err != nil {
		return err
	}
	u.soakUntil, u.ungated = time.Time{}, "the soak on "+u.expect.Version.String()
	return u.checkGate(ctx)
}

func (u *upgradeRun) verify(hop plan.Hop) routine {
	return func(ctx workflow.Context) error {
		if u.expect = hop.Expect; u.skipVerify {
			u.skipVerify = false
			return nil
		}
		u.progress.Unverified = true
		return fixable(u.run.verify(ctx, hop.Expect), verifyTitle(hop.Expect), func() {
			u.skipVerify, u.leftOver = true, append(u.leftOver, "the verification on "+hop.Expect.Version.String()+" failed, and was skipped")
		})
	}
}

func (r *run) verify(ctx workflow.Context, expect plan.Expectation) error {
	return r.step(ctx, verifyTitle(expect), func(s step) error {
		// Only the last hop's word on what is left behind still holds.
		r.status.Attention, s.resumable = nil, r.unwinds
		return s.call(ctx, kubernetesRead, r.bounds.Verify, act.Verify, expect).Get(ctx, &r.status.Attention)
	})
}

func verifyTitle(expect plan.Expectation) string {
	if expect.Server != 0 && expect.Server != expect.Version {
		return fmt.Sprintf("Verify that nodes and add-ons are fit for %s", expect.Version)
	}
	return fmt.Sprintf("Verify server, nodes and add-ons on %s", expect.Version)
}
