// Package preflight finds what would go wrong in an upgrade, a rollback or an apply, before anything changes. It only
// reads the cluster. checks.go lists the checks. Each has a file, in which a pure function turns what was read into
// findings.
package preflight

import (
	"context"
	"errors"
	"time"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// Request is the input of one attempt at the preflight.
type Request struct {
	Cluster *observe.Cluster
	Scope   plan.PreflightScope
	// StartedAt is when the first attempt started. Insights that were refreshed since then are fresh.
	StartedAt time.Time
	// Refresh, if set, is an earlier refresh that is fresh too.
	Refresh Refresh
	// LastAttempt reports transient errors as "could not check" findings, instead of returning them for a retry.
	LastAttempt bool
	// DryRun defers a check that may not read Secrets to the real run, whose role may have more permissions.
	DryRun bool
}

// Run runs the checks that apply to the plan's scope, and returns their findings in display order. After an error,
// including a problem.NotYet, call it again.
func Run(ctx context.Context, request Request) ([]api.Finding, error) {
	s := newClusterState(ctx, request)
	if insightsRefreshCheck.applies(s.Scope) {
		if err := s.refresh.start(ctx); s.shouldAbort(ctx, err) {
			return nil, err
		}
	}
	return s.runChecks(ctx, checks)
}

func (s *clusterState) runChecks(ctx context.Context, checks []check) ([]api.Finding, error) {
	var findings []api.Finding
	for _, c := range checks {
		if !c.applies(s.Scope) {
			continue
		}
		found, err := c.run(ctx, s)
		if s.shouldAbort(ctx, err) {
			return nil, err
		}
		if errors.Is(err, errNeedsLogin) {
			found = append(found, pendingLoginFinding())
		} else if err != nil {
			found = append(found, s.failureFinding(c, err))
		}
		for _, finding := range found {
			finding.Check = c.name
			findings = append(findings, finding)
		}
	}
	return report(findings, s.Scope.Waivers, s.Scope.EarlierSteps...), nil
}

// failureFinding returns the finding of a check that could not run, which a dry run may defer.
func (s *clusterState) failureFinding(c check, err error) api.Finding {
	failed := c.errorFinding(err)
	if s.DryRun && c.deferredMessage != "" && isDenied(err) {
		failed.Message = c.deferredMessage
		failed.Fix = "for the real run, " + failed.Fix
		failed.Deferred = true
	}
	return failed
}

// shouldAbort reports whether an error ends the attempt, instead of becoming a finding.
func (s *clusterState) shouldAbort(ctx context.Context, err error) bool {
	if err == nil || errors.Is(err, errNeedsLogin) {
		return false
	}
	_, permanent := errors.AsType[*problem.Error](err)
	return permanent || ctx.Err() != nil || !s.LastAttempt && isTransient(err)
}
