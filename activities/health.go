package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	maxShortfalls = 10
	// shortestWatch is how long a watch must have lasted for a new one to follow at once. Otherwise the retry policy spaces them.
	shortestWatch = 30 * time.Second
)

// HealthRules say what a run holds the workloads to.
type HealthRules struct {
	Steady spec.Duration `json:"steady"`
	// Limit is how long a workload may stay below its baseline.
	Limit spec.Bound `json:"limit"`
	// Excused names workloads that a person has waived.
	Excused []string `json:"excused,omitempty"`
	// Rollout is the version of the run's fleet, if it has one.
	Rollout spec.Version `json:"rollout,omitempty"`
	// Interim holds a rollback to how it found the cluster, and not yet to the baseline.
	Interim bool `json:"interim,omitempty"`
	// Opened is set if the run has opened the baseline, so that it must be there.
	Opened bool `json:"opened,omitempty"`
}

// AwaitHealth returns when every workload is at its baseline, and has stayed there for the steady time.
func (a *Activities) AwaitHealth(ctx context.Context, call Call, rules HealthRules) (Done, error) {
	var h healthLook
	var gate *health.Gate
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		if err := h.load(ctx, t, rules); err != nil || !h.binds {
			return Done{}, errors.Join(err, h.missing(rules))
		}
		snapshot, err := h.snapshot(ctx, t, *h.baseline(rules))
		if err != nil {
			return Done{}, err
		}
		if gate == nil {
			gate = health.NewGate(h.rules(rules))
		}
		switch passed, short := gate.See(snapshot); {
		case passed:
			h.learn(ctx, t, rules, gate.Learned(snapshot))
			return Done{}, nil
		case len(short) == 0:
			return Done{}, errLookAgain{problem.Await("health to hold for %s", rules.Steady)}
		case time.Now().After(t.deadline):
			return Done{}, h.regression(rules, short)
		default:
			return Done{}, errLookAgain{problem.Await("%s", text.Some(short, 3))}
		}
	})
}

// WatchHealth runs until it is cancelled, and fails once a workload or one of the user's URLs has stayed down for the limit.
func (a *Activities) WatchHealth(ctx context.Context, call Call, rules HealthRules, urls []spec.HealthCheck) (Done, error) {
	var h healthLook
	watch := health.Watch{Limit: time.Duration(rules.Limit.Limit)}
	probes := probes{checks: urls, limit: watch.Limit, downSince: map[string]time.Time{}}
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		if err := h.load(ctx, t, rules); err != nil {
			return Done{}, err
		}
		down, err := probes.down(ctx, t)
		if err != nil {
			return Done{}, err
		}
		if len(down) > 0 {
			return Done{}, problem.New(problem.Failed, "%s, after %s (timeouts.%s)", strings.Join(down, "; "), rules.Limit.Limit, rules.Limit.Name)
		}
		if h.binds {
			watch.Rules = h.rules(rules)
			snapshot, err := h.snapshot(ctx, t, watch.Baseline)
			if err != nil {
				return Done{}, err
			}
			if regressed := watch.See(snapshot); len(regressed) > 0 {
				return Done{}, h.regression(rules, regressed)
			}
		}
		return Done{}, errLookAgain{problem.Await("any sign of a regression")}
	})
}

// healthLook is one attempt's baseline, and its view of the workloads. The view ends with the attempt's context.
type healthLook struct {
	record *health.Record
	// binds is set if the run is held to the record.
	binds    bool
	view     *health.View
	listedAt time.Time
}

// load reads the record, once. A fleet that the first release began has its baseline in the rollout's record.
func (h *healthLook) load(ctx context.Context, t *attempt, rules HealthRules) error {
	if h.record != nil {
		return nil
	}
	record, err := t.healthRecord(ctx)
	if err != nil {
		return err
	}
	if h.binds = record.Binds(rules.Rollout); !h.binds && rules.Rollout != 0 {
		rollout, err := t.proof(ctx, rules.Rollout)
		if err != nil {
			return err
		}
		if stored := rollout.Baseline; stored != nil {
			snapshot, err := h.snapshot(ctx, t, health.Baseline{})
			if err != nil {
				return err
			}
			record.Baseline, record.TakenAt, h.binds = stored.migrate(snapshot), stored.Newest, true
		}
	}
	h.record = record
	return nil
}

// missing is an error if a baseline that the run opened is no longer there.
func (h *healthLook) missing(rules HealthRules) error {
	if h.record == nil || h.binds || !rules.Opened {
		return nil
	}
	return problem.New(problem.Failed, "the baseline, ConfigMap kube-system/%s, was deleted during the run. "+
		"Look at the workloads yourself; skipping this check takes a new one", health.RecordName)
}

func (h *healthLook) baseline(rules HealthRules) *health.Baseline {
	if rules.Interim && h.record.Interim != nil {
		return h.record.Interim
	}
	return &h.record.Baseline
}

func (h *healthLook) rules(rules HealthRules) health.Rules {
	return health.Rules{Baseline: *h.baseline(rules), Steady: time.Duration(rules.Steady), Excused: rules.Excused}
}

// snapshot lists the cluster when it must, and otherwise goes by watches.
func (h *healthLook) snapshot(ctx context.Context, t *attempt, baseline health.Baseline) (health.Snapshot, error) {
	if h.view != nil && h.view.Broken() != nil {
		if time.Since(h.listedAt) < shortestWatch {
			return health.Snapshot{}, h.view.Broken()
		}
		h.view.Close()
		h.view = nil
	}
	if h.view == nil {
		client, err := t.Kube(ctx)
		if err != nil {
			return health.Snapshot{}, err
		}
		if h.view, err = health.List(ctx, client); err != nil {
			return health.Snapshot{}, err
		}
		h.listedAt = time.Now()
		h.view.Watch()
	}
	return h.view.Look(ctx, baseline, time.Now())
}

// learn stores what a gate saw. The gate has passed even if that fails, as when a gate beside it wrote first.
func (h *healthLook) learn(ctx context.Context, t *attempt, rules HealthRules, learned health.Baseline) {
	if !rules.Opened {
		return
	}
	*h.baseline(rules) = learned
	if err := t.saveHealthRecord(ctx, h.record); err != nil {
		activity.GetLogger(ctx).Warn("Could not add to the baseline", "Error", err)
	}
}

func (h *healthLook) regression(rules HealthRules, short []string) error {
	count := text.Count(len(short), "workload")
	if more := len(short) - maxShortfalls; more > 0 {
		short = append(short[:maxShortfalls], fmt.Sprintf("and %d more", more))
	}
	return problem.New(problem.Failed, "%s stayed below the baseline of %s for %s (timeouts.%s):\n- %s",
		count, h.record.TakenAt.Format("2006-01-02 15:04 MST"), rules.Limit.Limit, rules.Limit.Name, strings.Join(short, "\n- "))
}
