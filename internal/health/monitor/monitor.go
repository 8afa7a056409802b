// Package monitor runs the health gates and watches of package health against a live cluster. It keeps the baseline
// and a fleet's rollout record in the cluster, and runs the user's own health checks.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/health/metric"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	maxListedWorkloads = 10
	// minWatchDuration is how long a watch must have lasted to be restarted at once. After a shorter one, the retry
	// policy spaces the restarts.
	minWatchDuration = 30 * time.Second
)

// Rules are the health requirements of a run.
type Rules struct {
	Steady api.Duration `json:"steady"`
	// Limit is how long a workload may stay below its baseline.
	Limit spec.Timeout `json:"limit"`
	// Waived names the workloads that an operator has waived.
	Waived []string `json:"excused,omitempty"`
	// Rollout is the version of the run's fleet, if it has one.
	Rollout   api.Version   `json:"rollout,omitempty"`
	RolloutID api.RolloutID `json:"rolloutId,omitzero"`
	// Interim compares a rollback with the state in which it found the cluster, instead of the baseline.
	Interim bool `json:"interim,omitempty"`
	// Opened is set if the run has opened the baseline, which must therefore exist.
	Opened bool `json:"opened,omitempty"`
}

// Monitor is one attempt's baseline and its view of the workloads. The view ends with the attempt's context.
type Monitor struct {
	rules  Rules
	record *health.Record
	// hasBaseline is set if the record's baseline applies to this run.
	hasBaseline bool

	view     *health.View
	listedAt time.Time

	gate          *health.Gate
	watch         health.Watch
	urls          urlWatch
	metrics       *metric.Watch
	sampler       *health.Sampler
	samplingSince time.Time
	// sampled, if set, is a finished sample that was given to the attempt.
	sampled *health.Baseline
}

// New returns a Monitor for one attempt. The URL checks are used only by PollWatch.
func New(rules Rules, urls ...api.HealthCheck) *Monitor {
	limit := time.Duration(rules.Limit.Limit)
	return &Monitor{
		rules:   rules,
		watch:   health.Watch{Limit: limit},
		urls:    urlWatch{checks: urls, limit: limit, downSince: map[string]time.Time{}},
		metrics: metric.NewHold(metric.Gates{}, 0),
	}
}

// WithMetrics makes PollGate also wait for metric gates to hold for the steady time.
func (m *Monitor) WithMetrics(gates metric.Gates) *Monitor {
	m.metrics = metric.NewHold(gates, time.Duration(m.rules.Steady))
	return m
}

// PollGate returns a problem.NotYet until every workload has been at its baseline for the steady time. It fails if one
// is still below it at the deadline.
func (m *Monitor) PollGate(ctx context.Context, attempt *step.Attempt) error {
	metricsPending := m.metrics.Poll(ctx, attempt)
	if _, waiting := errors.AsType[*problem.NotYet](metricsPending); metricsPending != nil && !waiting {
		return metricsPending
	}
	if err := m.load(ctx, attempt); err != nil {
		return err
	}
	if !m.hasBaseline && m.rules.Opened {
		return problem.New(problem.Failed, "the baseline, ConfigMap kube-system/%s, was deleted during the run. "+
			"Look at the workloads yourself; skipping this check takes a new one", health.RecordName)
	}
	if !m.hasBaseline {
		return metricsPending
	}
	snapshot, err := m.snapshot(ctx, attempt, *m.baseline())
	if err != nil {
		return err
	}
	if m.gate == nil {
		m.gate = health.NewGate(m.gateRules())
	}
	passed, unhealthy := m.gate.Observe(snapshot)
	switch {
	case len(unhealthy) == 0 && metricsPending != nil:
		return metricsPending
	case passed:
		m.extendBaseline(ctx, attempt, m.gate.UpdatedBaseline(snapshot))
		return nil
	case len(unhealthy) == 0:
		return step.KeepPolling(problem.Await("health to hold for %s", m.rules.Steady))
	case attempt.IsExpired():
		return m.regressionError(unhealthy)
	}
	return step.KeepPolling(problem.Await("%s", text.JoinFirst(unhealthy, 3)))
}

// PollWatch fails once a workload or one of the user's URLs has been down for the limit. Until then it returns a
// problem.NotYet.
func (m *Monitor) PollWatch(ctx context.Context, attempt *step.Attempt) error {
	if err := m.load(ctx, attempt); err != nil {
		return err
	}
	down, err := m.urls.poll(ctx, attempt)
	if err != nil {
		return err
	}
	if len(down) > 0 {
		return problem.New(problem.Failed,
			"%s, after %s (timeouts.%s)", strings.Join(down, "; "), m.rules.Limit.Limit, m.rules.Limit.Name)
	}
	if m.hasBaseline {
		m.watch.Rules = m.gateRules()
		snapshot, err := m.snapshot(ctx, attempt, m.watch.Baseline)
		if err != nil {
			return err
		}
		if regressed := m.watch.Observe(snapshot); len(regressed) > 0 {
			return m.regressionError(regressed)
		}
	}
	return step.KeepPolling(problem.Await("any sign of a regression"))
}

// load reads the record, once. A fleet that version 0.1 started has its baseline in the rollout record instead. A patch
// does not use the baseline of an earlier rollout that the cluster has passed.
func (m *Monitor) load(ctx context.Context, attempt *step.Attempt) error {
	if m.record != nil {
		return nil
	}
	record, err := loadRecord(ctx, attempt)
	if err != nil {
		return err
	}
	m.hasBaseline = record.AppliesTo(m.rules.Rollout)
	if patch := m.rules.RolloutID; !record.Open && m.rules.Rollout != 0 && (patch.Patch || !m.hasBaseline) {
		rollout, err := loadRollout(ctx, attempt, m.rules.Rollout)
		if err != nil {
			return err
		}
		if patch.Patch {
			m.hasBaseline = m.hasBaseline && rollout.keepsBaselineFor(patch)
		} else if stored := rollout.Baseline; stored != nil {
			snapshot, err := m.snapshot(ctx, attempt, health.Baseline{})
			if err != nil {
				return err
			}
			record.Baseline = stored.migrate(snapshot)
			record.TakenAt = stored.Newest
			m.hasBaseline = true
		}
	}
	m.record = record
	return nil
}

func (m *Monitor) baseline() *health.Baseline {
	if m.rules.Interim && m.record.Interim != nil {
		return m.record.Interim
	}
	return &m.record.Baseline
}

func (m *Monitor) gateRules() health.Rules {
	return health.Rules{Baseline: *m.baseline(), Steady: time.Duration(m.rules.Steady), Waived: m.rules.Waived}
}

// snapshot returns the current state of the workloads. It lists the cluster the first time and after a watch breaks,
// and otherwise follows watches.
func (m *Monitor) snapshot(
	ctx context.Context, attempt *step.Attempt, baseline health.Baseline,
) (health.Snapshot, error) {
	if m.view != nil && m.view.WatchError() != nil {
		if time.Since(m.listedAt) < minWatchDuration {
			return health.Snapshot{}, m.view.WatchError()
		}
		m.view.Close()
		m.view = nil
	}
	if m.view == nil {
		client, err := attempt.Kube(ctx)
		if err != nil {
			return health.Snapshot{}, err
		}
		m.view, err = health.List(ctx, client)
		if err != nil {
			return health.Snapshot{}, err
		}
		m.listedAt = time.Now()
		m.view.Watch()
	}
	return m.view.TakeSnapshot(ctx, baseline, time.Now())
}

// extendBaseline saves what a passed gate observed. A failure is only logged, as when a parallel gate wrote first.
func (m *Monitor) extendBaseline(ctx context.Context, attempt *step.Attempt, learned health.Baseline) {
	if !m.rules.Opened {
		return
	}
	*m.baseline() = learned
	if err := saveRecord(ctx, attempt, m.record); err != nil {
		attempt.Log.Warn("Could not add to the baseline", "Error", err)
	}
}

func (m *Monitor) regressionError(unhealthy []string) error {
	count := text.Count(len(unhealthy), "workload")
	if more := len(unhealthy) - maxListedWorkloads; more > 0 {
		unhealthy = append(unhealthy[:maxListedWorkloads], fmt.Sprintf("and %d more", more))
	}
	return problem.New(problem.Failed, "%s stayed below the baseline of %s for %s (timeouts.%s):\n- %s",
		count, m.record.TakenAt.Format("2006-01-02 15:04 MST"), m.rules.Limit.Limit, m.rules.Limit.Name,
		strings.Join(unhealthy, "\n- "))
}
