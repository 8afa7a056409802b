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
		Cluster:        in.Cluster, Options: options, Validate: input.Validate, FleetStage: in.Stage,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			if err := r.Connect(ctx); err != nil {
				return err
			}
			r.SetPhase(ctx, api.Running)
			r.Gate.Configure(api.UpgradeStrategy{Steady: in.Steady, HealthChecks: in.HealthChecks, Waive: in.Waive})
			if r.Gate.Rollout = in.Version; in.Watch > 0 {
				return watchSoak(ctx, r, until)
			}
			return checkCluster(ctx, r, in)
		},
	})
}

// watchSoak watches health until a time, and fails at the first regression.
func watchSoak(ctx workflow.Context, r *run.Run, until time.Time) error {
	err := r.Gate.WhileWatching(ctx, func(ctx workflow.Context) error { return r.Gate.WaitUntil(ctx, "Soak", until) })
	return run.CauseOf(err)
}

func checkCluster(ctx workflow.Context, r *run.Run, in api.CheckInput) error {
	const title = "Check health"
	open, err := r.Gate.IsLeftOpen(ctx)
	if err != nil {
		return err
	}
	runsJobs := slices.ContainsFunc(in.HealthChecks, func(check api.HealthCheck) bool { return check.URL == "" })
	if err := run.When(open || runsJobs || in.Soaked > 0, r.Lock)(ctx); err != nil {
		return err
	}
	if err := verifyCluster(ctx, r, plan.Expectation{Version: in.Version}); err != nil {
		return err
	}
	return r.Step(ctx, title, func(s run.Step) error {
		if err := r.Gate.Evaluate(ctx, s); err != nil {
			return run.CauseOf(r.Gate.AsBlocked(err, title, r.Gate.Rules()))
		}
		if err := run.When(open, r.Gate.Close)(ctx); err != nil {
			return err
		}
		if record, err := readRolloutRecord(ctx, s, in.Version); err != nil || in.Soaked <= record.Soaked {
			return err
		}
		return s.Call(ctx, run.KubernetesWrite, r.Timeouts.Read, run.Act.RecordSoak, in.Version,
			in.Soaked).Get(ctx, nil)
	})
}

func readRolloutRecord(
	ctx workflow.Context, s run.Step, version api.Version,
) (record monitor.RolloutRecord, err error) {
	err = s.Call(ctx, run.KubernetesRead, s.Run.Timeouts.Read, run.Act.ReadRolloutRecord, version).Get(ctx, &record)
	return record, err
}
