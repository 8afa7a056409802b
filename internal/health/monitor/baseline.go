package monitor

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxSampleDuration bounds how long a baseline is sampled, whatever the steady time.
const maxSampleDuration = 30 * time.Second

const (
	// maxSampleAge is how soon after its end a Sample must become the baseline.
	maxSampleAge = 10 * time.Second
	// maxSampledWorkloads keeps a Sample small, since it passes through the run's history.
	maxSampledWorkloads = 2000
)

// Sample is the workloads' health, sampled during other work before the baseline is opened.
type Sample struct {
	Baseline health.Baseline `json:"baseline"`
	EndedAt  time.Time       `json:"endedAt"`
}

// TakeSample samples the workloads and saves nothing. It returns nil if OpenBaseline needs no sample or must take its
// own, and a problem.NotYet while it samples.
func (m *Monitor) TakeSample(ctx context.Context, attempt *step.Attempt) (*Sample, error) {
	if err := m.load(ctx, attempt); err != nil || m.hasBaseline && !m.rules.Interim {
		return nil, err
	}
	if m.sampler != nil && len(m.sampler.Baseline().Levels) > maxSampledWorkloads {
		return nil, nil
	}
	baseline, err := m.sample(ctx, attempt)
	if err != nil || len(baseline.Levels) > maxSampledWorkloads {
		return nil, err
	}
	return &Sample{Baseline: baseline, EndedAt: time.Now()}, nil
}

// WithSample makes OpenBaseline use a sample instead of taking its own, unless that is nil or no longer recent.
func (m *Monitor) WithSample(sample *Sample) *Monitor {
	if sample != nil && time.Since(sample.EndedAt).Abs() <= maxSampleAge {
		m.sampled = &sample.Baseline
	}
	return m
}

// IsBaselineOpen reports whether an earlier run changed the cluster and never saw it healthy again.
func IsBaselineOpen(ctx context.Context, attempt *step.Attempt) (bool, error) {
	record, err := loadRecord(ctx, attempt)
	return err == nil && record.Open, err
}

// OpenBaseline samples the workloads and saves the result as the baseline, unless an earlier run's baseline still
// applies. It reports whether it kept an earlier one, and returns a problem.NotYet while it samples.
func (m *Monitor) OpenBaseline(ctx context.Context, attempt *step.Attempt) (kept bool, err error) {
	if err := m.load(ctx, attempt); err != nil {
		return false, err
	}
	m.record.Interim = nil
	if !m.hasBaseline || m.rules.Interim {
		current, err := m.sample(ctx, attempt)
		if err != nil {
			return false, err
		}
		if m.hasBaseline {
			m.record.Interim = &current
		} else {
			m.record.Baseline = current
			m.record.TakenAt = time.Now().UTC().Truncate(time.Second)
		}
	}
	if err := m.noteServerVersion(ctx, attempt); err != nil {
		return false, err
	}
	m.record.Open = true
	m.record.Rollout = m.rules.Rollout
	return m.hasBaseline, saveRecord(ctx, attempt, m.record)
}

// noteServerVersion records the control plane's version, so that a later run can tell whether it has moved since.
func (m *Monitor) noteServerVersion(ctx context.Context, attempt *step.Attempt) error {
	cluster, err := attempt.Describe(ctx)
	if err != nil {
		return err
	}
	if version := api.MinorOf(aws.ToString(cluster.Version)); !m.record.Open || version < m.record.OpenedOn {
		m.record.OpenedOn = version
	}
	return nil
}

// AcceptHealth lowers the baseline to the workloads' current health, so that later gates do not fail for the same
// reason. It returns a problem.NotYet while it samples.
func (m *Monitor) AcceptHealth(ctx context.Context, attempt *step.Attempt) error {
	if err := m.load(ctx, attempt); err != nil {
		return err
	}
	current, err := m.sample(ctx, attempt)
	if err != nil {
		return err
	}
	baseline := m.baseline()
	*baseline = baseline.Accept(current)
	m.record.Open = true
	return saveRecord(ctx, attempt, m.record)
}

// CloseBaseline marks the baseline as finished, so that the next run takes its own.
func CloseBaseline(ctx context.Context, attempt *step.Attempt) error {
	record, err := loadRecord(ctx, attempt)
	if err != nil || !record.Open {
		return err
	}
	record.Open = false
	record.Interim = nil
	return saveRecord(ctx, attempt, record)
}

// sample adds one snapshot to the sample, and returns a problem.NotYet until that covers enough time.
func (m *Monitor) sample(ctx context.Context, attempt *step.Attempt) (health.Baseline, error) {
	if m.sampled != nil {
		return *m.sampled, nil
	}
	snapshot, err := m.snapshot(ctx, attempt, health.Baseline{})
	if err != nil {
		return health.Baseline{}, err
	}
	if m.sampler == nil {
		m.sampler = health.NewSampler()
		m.samplingSince = snapshot.At
	}
	m.sampler.Add(snapshot)
	if length := min(time.Duration(m.rules.Steady), maxSampleDuration); snapshot.At.Sub(m.samplingSince) < length {
		return health.Baseline{},
			step.KeepPolling(problem.Await("%s of the workloads' health, for the baseline", api.Duration(length)))
	}
	return m.sampler.Baseline(), nil
}

func loadRecord(ctx context.Context, attempt *step.Attempt) (*health.Record, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	return health.LoadRecord(ctx, client, attempt.Pinned.ARN)
}

func saveRecord(ctx context.Context, attempt *step.Attempt, record *health.Record) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	return record.Save(ctx, client)
}
