package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// CheckCluster is the health check at the end of a fleet's stage, or the watch during its soak.
// It locks the cluster only to run Jobs, or to record a soak or the end of a baseline.
func CheckCluster(ctx workflow.Context, input validate.Input[api.CheckInput]) (*api.Result, error) {
	in := input.Value
	until := workflow.Now(ctx).Add(time.Duration(in.Watch))
	options := api.RunOptions{Timeouts: in.Timeouts, LockTimeout: spec.TimeoutsOf(in.Timeouts).Health.Limit}
	return run.Execute(ctx, run.Runbook{
		Goal:           fmt.Sprintf("Check %s (%s) on %s", in.Cluster.Name, in.Cluster.Region, in.Version),
		SuccessMessage: fmt.Sprintf("Cluster %s is healthy on %s", in.Cluster.Name, in.Version),
		Cluster:        in.Cluster,
		Options:        options,
		Validate:       input.Validate,
		FleetStage:     in.Stage,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			if err := r.Connect(ctx); err != nil {
				return err
			}
			r.SetPhase(ctx, api.PhaseRunning)
			r.Gate.Configure(api.UpgradeStrategy{Steady: in.Steady, HealthChecks: in.HealthChecks, Waive: in.Waive})
			r.Gate.Rollout = in.Version
			if in.Watch > 0 {
				return r.Gate.WatchUntil(ctx, "Soak", until)
			}
			return checkCluster(ctx, r, in)
		},
	})
}

func checkCluster(ctx workflow.Context, r *run.Run, in api.CheckInput) error {
	open, err := r.Gate.IsLeftOpen(ctx)
	if err != nil {
		return err
	}
	runsJobs := slices.ContainsFunc(in.HealthChecks, func(c api.HealthCheck) bool { return spec.IsGiven(c.Job) })
	if err := run.When(open || runsJobs || in.Soaked > 0, r.Lock)(ctx); err != nil {
		return err
	}
	if err := verifyCluster(ctx, r, plan.Expectation{Version: in.Version}, false); err != nil {
		return err
	}
	return r.Step(ctx, "Check health", func(s run.Step) error {
		if err := r.Gate.CheckOrFail(ctx, s); err != nil {
			return err
		}
		if err := run.When(open, r.Gate.Close)(ctx); err != nil {
			return err
		}
		if record, err := readRolloutRecord(ctx, s, in.Version); err != nil || in.Soaked <= record.Soaked {
			return err
		}
		return s.Call(ctx, run.KubernetesWrite, r.Timeouts.Read, acts.RecordSoak, nil, in.Version, in.Soaked)
	})
}

func readRolloutRecord(
	ctx workflow.Context, s run.Step, version api.Version,
) (record monitor.RolloutRecord, err error) {
	err = s.Call(ctx, run.KubernetesRead, s.Timeouts.Read, acts.ReadRolloutRecord, &record, version)
	return record, err
}
