package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// CheckCluster is the health check at the end of a fleet's stage, or the watch during its soak.
// It locks the cluster only to run Jobs, or to record a soak or the end of a baseline.
func CheckCluster(ctx workflow.Context, in CheckInput) (*Result, error) {
	until := workflow.Now(ctx).Add(time.Duration(in.Watch))
	options := RunOptions{Timeouts: in.Timeouts, LockTimeout: in.Timeouts.Bounds().Health.Limit}
	return execute(ctx, runbook{
		goal:    fmt.Sprintf("Check %s (%s) on %s", in.Cluster.Name, in.Cluster.Region, in.Version),
		reached: fmt.Sprintf("Cluster %s is healthy on %s", in.Cluster.Name, in.Version),
		cluster: in.Cluster, options: options, validate: in.Validate, stage: in.Stage,
		steps: func(ctx workflow.Context, r *run) error {
			if err := r.reachCluster(ctx); err != nil {
				return err
			}
			r.enter(ctx, Running)
			r.gate.configure(spec.Manner{Steady: in.Steady, HealthChecks: in.HealthChecks, Waive: in.Waive})
			if r.gate.rollout = in.Version; in.Watch > 0 {
				return r.watchSoak(ctx, until)
			}
			return r.checkCluster(ctx, in)
		},
	})
}

// watchSoak fails as soon as the cluster regresses.
func (r *run) watchSoak(ctx workflow.Context, until time.Time) error {
	err := r.gate.watching(ctx, func(ctx workflow.Context) error { return r.gate.waitOut(ctx, "Soak", until) })
	return causeOf(err)
}

func (r *run) checkCluster(ctx workflow.Context, in CheckInput) error {
	const title = "Check health"
	open, err := r.gate.isLeftOpen(ctx)
	if err != nil {
		return err
	}
	runsJobs := slices.ContainsFunc(in.HealthChecks, func(check spec.HealthCheck) bool { return check.URL == "" })
	if err := when(open || runsJobs || in.Soaked > 0, r.lock)(ctx); err != nil {
		return err
	}
	if err := r.verify(ctx, plan.Expectation{Version: in.Version}); err != nil {
		return err
	}
	return r.step(ctx, title, func(s step) error {
		if err := r.gate.judge(ctx, s); err != nil {
			return causeOf(r.gate.blockedBy(err, title, r.gate.rules()))
		}
		if err := when(open, r.gate.close)(ctx); err != nil {
			return err
		}
		if proof, err := s.readProof(ctx, in.Version); err != nil || in.Soaked <= proof.Soaked {
			return err
		}
		return s.call(ctx, kubernetesWrite, r.bounds.Read, act.RecordSoak, in.Version, in.Soaked).Get(ctx, nil)
	})
}

// causeOf unwraps an obstacle, for a run that waits for nobody.
func causeOf(err error) error {
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		return blocked.cause
	}
	return err
}

func (s step) readProof(ctx workflow.Context, version spec.Version) (proof activities.Proof, err error) {
	err = s.call(ctx, kubernetesRead, s.run.bounds.Read, act.ReadProof, version).Get(ctx, &proof)
	return proof, err
}
