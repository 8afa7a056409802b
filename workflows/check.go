package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// CheckCluster is the health check at the end of a fleet's stage, or the watch during its soak.
// It locks the cluster only to run Jobs, or to record a soak or the end of a baseline.
func CheckCluster(ctx workflow.Context, input spec.Input[CheckInput]) (*Result, error) {
	in := input.Value
	until := workflow.Now(ctx).Add(time.Duration(in.Watch))
	options := RunOptions{Timeouts: in.Timeouts, LockTimeout: in.Timeouts.Bounds().Health.Limit}
	return execute(ctx, runbook{
		goal:           fmt.Sprintf("Check %s (%s) on %s", in.Cluster.Name, in.Cluster.Region, in.Version),
		successMessage: fmt.Sprintf("Cluster %s is healthy on %s", in.Cluster.Name, in.Version),
		cluster:        in.Cluster, options: options, validate: input.Validate, fleetStage: in.Stage,
		steps: func(ctx workflow.Context, r *run) error {
			if err := r.connect(ctx); err != nil {
				return err
			}
			r.setPhase(ctx, Running)
			r.gate.configure(spec.Manner{Steady: in.Steady, HealthChecks: in.HealthChecks, Waive: in.Waive})
			if r.gate.rollout = in.Version; in.Watch > 0 {
				return watchSoak(ctx, r, until)
			}
			return checkCluster(ctx, r, in)
		},
	})
}

// watchSoak watches health until a time, and fails at the first regression.
func watchSoak(ctx workflow.Context, r *run, until time.Time) error {
	err := r.gate.whileWatching(ctx, func(ctx workflow.Context) error { return r.gate.waitUntil(ctx, "Soak", until) })
	return causeOf(err)
}

func checkCluster(ctx workflow.Context, r *run, in CheckInput) error {
	const title = "Check health"
	open, err := r.gate.isLeftOpen(ctx)
	if err != nil {
		return err
	}
	runsJobs := slices.ContainsFunc(in.HealthChecks, func(check spec.HealthCheck) bool { return check.URL == "" })
	if err := when(open || runsJobs || in.Soaked > 0, r.lock)(ctx); err != nil {
		return err
	}
	if err := verifyCluster(ctx, r, plan.Expectation{Version: in.Version}); err != nil {
		return err
	}
	return r.step(ctx, title, func(s step) error {
		if err := r.gate.evaluate(ctx, s); err != nil {
			return causeOf(r.gate.asBlocked(err, title, r.gate.rules()))
		}
		if err := when(open, r.gate.close)(ctx); err != nil {
			return err
		}
		if record, err := readRolloutRecord(ctx, s, in.Version); err != nil || in.Soaked <= record.Soaked {
			return err
		}
		return s.call(ctx, kubernetesWrite, r.timeouts.Read, act.RecordSoak, in.Version, in.Soaked).Get(ctx, nil)
	})
}

// causeOf returns the cause of a block, for a run that fails instead of waiting for a resume.
func causeOf(err error) error {
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		return blocked.cause
	}
	return err
}

func readRolloutRecord(ctx workflow.Context, s step, version spec.Version) (record monitor.RolloutRecord, err error) {
	err = s.call(ctx, kubernetesRead, s.run.timeouts.Read, act.ReadRolloutRecord, version).Get(ctx, &record)
	return record, err
}
