package activities

import (
	"context"
	"time"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// longestSample bounds the time over which a baseline is taken, whatever the steady time.
const longestSample = 30 * time.Second

// IsBaselineOpen is true if an earlier run changed the cluster, and never saw it healthy again.
func (a *Activities) IsBaselineOpen(ctx context.Context, call Call) (bool, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (bool, error) {
		record, err := t.healthRecord(ctx)
		return err == nil && record.Open, err
	})
}

// OpenBaseline records how the workloads are, unless an earlier run's baseline still binds. It returns whether one does.
func (a *Activities) OpenBaseline(ctx context.Context, call Call, rules HealthRules) (bool, error) {
	var h healthLook
	var s sample
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (bool, error) {
		if err := h.load(ctx, t, rules); err != nil {
			return false, err
		}
		kept, record := h.binds, h.record
		if record.Interim = nil; !kept || rules.Interim {
			now, err := s.take(ctx, t, &h, rules.Steady)
			if err != nil {
				return false, err
			}
			if !kept {
				record.Baseline, record.TakenAt = now, time.Now().UTC().Truncate(time.Second)
			} else {
				record.Interim = &now
			}
		}
		record.Open, record.Rollout = true, rules.Rollout
		return kept, t.saveHealthRecord(ctx, record)
	})
}

// AcceptHealth lowers the baseline to how the workloads are, which would otherwise fail every later gate too.
func (a *Activities) AcceptHealth(ctx context.Context, call Call, rules HealthRules) (Done, error) {
	var h healthLook
	var s sample
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		if err := h.load(ctx, t, rules); err != nil {
			return Done{}, err
		}
		now, err := s.take(ctx, t, &h, rules.Steady)
		if err != nil {
			return Done{}, err
		}
		baseline := h.baseline(rules)
		*baseline, h.record.Open = baseline.Accept(now), true
		return Done{}, t.saveHealthRecord(ctx, h.record)
	})
}

// CloseBaseline lets the next run take a baseline of its own.
func (a *Activities) CloseBaseline(ctx context.Context, call Call) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		record, err := t.healthRecord(ctx)
		if err != nil || !record.Open {
			return err
		}
		record.Open, record.Interim = false, nil
		return t.saveHealthRecord(ctx, record)
	})
}

// sample is a baseline that is being taken.
type sample struct {
	sampler *health.Sampler
	began   time.Time
}

// take is a problem.NotYet until the workloads have been seen for long enough.
func (s *sample) take(ctx context.Context, t *attempt, h *healthLook, steady spec.Duration) (health.Baseline, error) {
	snapshot, err := h.snapshot(ctx, t, health.Baseline{})
	if err != nil {
		return health.Baseline{}, err
	}
	if s.sampler == nil {
		s.sampler, s.began = health.NewSampler(), snapshot.At
	}
	s.sampler.See(snapshot)
	if length := min(time.Duration(steady), longestSample); snapshot.At.Sub(s.began) < length {
		return health.Baseline{}, errLookAgain{problem.Await("%s of the workloads' health, for the baseline", spec.Duration(length))}
	}
	return s.sampler.Baseline(), nil
}

func (t *attempt) healthRecord(ctx context.Context) (*health.Record, error) {
	client, err := t.Kube(ctx)
	if err != nil {
		return nil, err
	}
	return health.LoadRecord(ctx, client, t.Pinned.ARN)
}

func (t *attempt) saveHealthRecord(ctx context.Context, record *health.Record) error {
	client, err := t.Kube(ctx)
	if err != nil {
		return err
	}
	return record.Save(ctx, client)
}
