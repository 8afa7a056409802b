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
func (c *course) takeBaseline(ctx workflow.Context) error {
	if c.baseline != nil {
		return nil
	}
	const title = "See what is healthy"
	err := c.step(ctx, title, func(s step) error {
		s.resumable = true
		var proof activities.Proof
		if c.inFleet {
			var err error
			if proof, err = s.readProof(ctx, c.rollout); err != nil {
				return err
			}
		}
		// A fleet's rerun is held to its first run's baseline, or it would take what that broke for normal.
		if err := s.checkHealth(ctx, proof.Baseline, c.ownChecks()); err != nil {
			return err
		}
		if c.baseline = proof.Baseline; c.baseline == nil {
			if err := s.call(ctx, kubernetesRead, c.bounds.Read, act.TakeBaseline).Get(ctx, &c.baseline); err != nil {
				return err
			}
		}
		if !c.inFleet {
			return nil
		}
		return s.call(ctx, kubernetesWrite, c.bounds.Read, act.BeginRollout, c.rollout, c.baseline).Get(ctx, nil)
	})
	return fixable(err, title, func() { c.skipCheck("the health check before the first change") })
}

// gate holds the run until the workloads that were healthy are healthy again, and the user's checks pass.
func (c *course) gate(ctx workflow.Context) error {
	if c.ungated == "" || c.baseline == nil {
		return nil
	}
	title := "Check health after " + c.ungated
	err := c.step(ctx, title, func(s step) error {
		s.resumable, c.gateFailed = true, true
		return s.checkHealth(ctx, c.baseline, c.ownChecks())
	})
	if err == nil {
		c.ungated, c.gateFailed = "", false
	}
	return fixable(err, title, func() {
		c.skipCheck("the health check after " + c.ungated)
		// What is broken now would otherwise fail every later gate too.
		c.ungated, c.gateFailed, c.baseline = "", false, nil
	})
}

func (c *course) skipCheck(what string) {
	c.leftOver, c.skipOwnChecks = append(c.leftOver, what+" failed, and was skipped"), true
}

// ownChecks is empty once after a person has skipped them.
func (c *course) ownChecks() []spec.HealthCheck {
	if c.skipOwnChecks {
		c.skipOwnChecks = false
		return nil
	}
	return c.manner.HealthChecks
}

// soak waits out what is left of the time between two hops. A pause does not restart it.
func (c *course) soak(ctx workflow.Context) error {
	if c.soakUntil.IsZero() {
		return nil
	}
	title := fmt.Sprintf("Soak on %s for %s", c.expect.Version, c.manner.Soak)
	err := c.step(ctx, title, func(s step) error {
		left := max(c.soakUntil.Sub(workflow.Now(ctx)), time.Millisecond)
		s.waitFor(ctx, "the soak to end", spec.Duration(left))
		if _, err := await(ctx, left, title, func() bool { return c.pausing || c.stopping }); err != nil {
			return err
		}
		return c.safePoint(ctx)
	})
	if err != nil {
		return err
	}
	c.soakUntil, c.ungated = time.Time{}, "the soak on "+c.expect.Version.String()
	return c.gate(ctx)
}

func (c *course) verify(hop plan.Hop) routine {
	return func(ctx workflow.Context) error {
		if c.expect = hop.Expect; c.skipVerify {
			c.skipVerify = false
			return nil
		}
		c.progress.Unverified = true
		return fixable(c.run.verify(ctx, hop.Expect), verifyTitle(hop.Expect), func() {
			c.skipVerify, c.leftOver = true, append(c.leftOver, "the verification on "+hop.Expect.Version.String()+" failed, and was skipped")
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
