package activities

import (
	"context"
	"time"

	"github.com/eksflow/eksflow/internal/health/metric"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// IsBaselineOpen reports whether an earlier run changed the cluster and never saw it healthy again.
func (a *Activities) IsBaselineOpen(ctx context.Context, call Call) (bool, error) {
	return run(ctx, a, call, monitor.IsBaselineOpen)
}

// SampleHealth samples the workloads' health for OpenBaseline, and changes nothing. Its result may be nil.
func (a *Activities) SampleHealth(ctx context.Context, call Call, rules monitor.Rules) (*monitor.Sample, error) {
	return run(ctx, a, call, monitor.New(rules).TakeSample)
}

// OpenBaseline records the workloads' health, unless an earlier run's baseline still applies. It reports whether one
// does. sample may be nil.
func (a *Activities) OpenBaseline(
	ctx context.Context, call Call, rules monitor.Rules, sample *monitor.Sample,
) (bool, error) {
	return run(ctx, a, call, monitor.New(rules).WithSample(sample).OpenBaseline)
}

// AcceptHealth lowers the baseline to the workloads' current health.
func (a *Activities) AcceptHealth(ctx context.Context, call Call, rules monitor.Rules) (Done, error) {
	return runNoResult(ctx, a, call, monitor.New(rules).AcceptHealth)
}

// CloseBaseline marks the baseline as finished, so that the next run takes its own.
func (a *Activities) CloseBaseline(ctx context.Context, call Call) (Done, error) {
	return runOnCluster(ctx, a, call, monitor.CloseBaseline)
}

// AwaitHealth waits until every workload has been at its baseline, and every metric gate has passed, for the steady
// time.
func (a *Activities) AwaitHealth(
	ctx context.Context, call Call, rules monitor.Rules, gates metric.Gates,
) (Done, error) {
	return runNoResult(ctx, a, call, monitor.New(rules).WithMetrics(gates).PollGate)
}

// WatchMetrics returns once it has seen the metric gates pass for a length of time. It fails as soon as one fires, or
// when one has had no answer for the limit.
func (a *Activities) WatchMetrics(
	ctx context.Context, call Call, gates metric.Gates, length api.Duration,
) (Done, error) {
	return runNoResult(ctx, a, call, metric.NewWatch(gates, time.Duration(length)).Poll)
}

// WatchHealth runs until it is cancelled. It fails once a workload or one of the user's URLs has been down for the
// limit.
func (a *Activities) WatchHealth(
	ctx context.Context, call Call, rules monitor.Rules, urls []api.HealthCheck,
) (Done, error) {
	return runNoResult(ctx, a, call, monitor.New(rules, urls...).PollWatch)
}

// RunHealthCheck waits until one of the user's URLs or Jobs has passed.
func (a *Activities) RunHealthCheck(ctx context.Context, call Call, check api.HealthCheck) (Done, error) {
	switch {
	case a.limits.PlanOnly:
		return runNoResult(ctx, a, call, func(context.Context, *step.Attempt) error {
			return planOnlyError("runs no health checks")
		})
	case check.URL != "":
		return runNoResult(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
			return monitor.ProbeURL(ctx, attempt, check)
		})
	}
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return monitor.RunJobCheck(ctx, attempt, check)
	})
}
