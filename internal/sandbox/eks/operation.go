package eks

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// updateHistory holds the updates of one cluster, node group or add-on.
type updateHistory struct {
	updates []*update
	running *update
}

// operation is background work that a call starts.
type operation struct {
	// version is the target version, for the journal.
	version string
	// minDuration is how long the operation takes even if the work is quicker.
	minDuration time.Duration
	// work changes Kubernetes. It runs without the lock, so it reads no guarded state.
	work func(context.Context) error
	// finish records the result, under the lock. Its argument is nil for success.
	finish func(*issue)

	// These are set only for an update. Its resource's status turns UPDATING after a lag.
	update  *update
	history *updateHistory
	status  *status
}

// newUpdate returns an update in progress. It omits parameters that have no value.
func newUpdate(kind string, params ...param) *update {
	return &update{
		ID: uuid.NewString(), Status: "InProgress", Type: kind, CreatedAt: now(), Errors: []errorDetail{},
		Params: slices.DeleteFunc(params, func(p param) bool { return p.Value == "" }),
	}
}

// operationFaults holds the faults that hit one operation.
type operationFaults struct {
	hold, fail, hollow *fault.Hit
}

// start runs op in the background, until it ends or its cluster is removed. The caller holds the lock.
func (s *Service) start(r *request, op operation) {
	c := r.cluster
	startedAt := time.Now()
	lag := r.behavior.StatusLag.Duration
	event := journal.Event{Cluster: r.Cluster, Operation: r.Operation, Resource: r.Resource, Version: op.version}
	op.minDuration = s.withJitter(op.minDuration, *r.behavior.Jitter, event)
	if c.light && r.Operation != "UpdateClusterVersion" {
		op.work = func(context.Context) error { return nil } // it must not change the shared API server
	}
	if op.update != nil {
		event.UpdateID = op.update.ID
		op.history.updates = append(op.history.updates, op.update)
		op.history.running = op.update
		if lag == 0 {
			*op.status = updating
		}
	}
	record := func(phase journal.Phase) {
		event.Time, event.Phase = time.Now(), phase
		s.config.Events.Append(event)
	}
	record(journal.Started)
	faults := operationFaults{
		hold:   s.config.Faults.Trigger(r.Target(), scenario.HoldOperation),
		fail:   s.config.Faults.Trigger(r.Target(), scenario.FailOperation),
		hollow: s.config.Faults.Trigger(r.Target(), scenario.HollowOperation),
	}
	c.tasks.Go(func() {
		lagging := time.AfterFunc(lag, func() { s.markUpdating(op) })
		problem := op.run(c.ctx, faults)
		// Show UPDATING before the operation ends, even if the lag is longer than the operation.
		sleep(c.ctx, time.Until(startedAt.Add(op.minDuration/2)))
		if lagging.Stop() {
			s.markUpdating(op)
			sleep(c.ctx, min(op.minDuration/2, 250*time.Millisecond))
		}
		sleep(c.ctx, time.Until(startedAt.Add(op.minDuration)))

		s.mu.Lock()
		defer s.mu.Unlock()
		if c.ctx.Err() != nil {
			problem = &issue{Code: "Unknown", Message: "the cluster was removed"}
		}
		if problem == nil {
			record(journal.Successful)
		} else {
			record(journal.Failed)
		}
		op.complete(problem)
	})
}

// withJitter returns d lengthened or shortened at random. The random value does not depend on the cluster's name, so
// that clusters that do the same work can be compared.
func (s *Service) withJitter(d time.Duration, jitter float64, event journal.Event) time.Duration {
	seed := sha256.Sum256(fmt.Appendf(nil, "%d/%s/%s/%s", s.config.Seed, event.Operation, event.Resource,
		event.Version))
	draw := rand.New(rand.NewChaCha8(seed)).Float64()
	return d + time.Duration(float64(d)*jitter*(2*draw-1))
}

func (s *Service) markUpdating(op operation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.update != nil && op.history.running == op.update {
		*op.status = updating
	}
}

func (op operation) run(ctx context.Context, faults operationFaults) *issue {
	var err error
	if faults.hold != nil {
		err = faults.hold.Wait(ctx)
	}
	if faults.fail != nil {
		return &issue{
			Code: cmp.Or(faults.fail.Code, "Unknown"), Message: cmp.Or(faults.fail.Message, "injected by the sandbox"),
		}
	}
	if err == nil && faults.hollow == nil {
		err = op.work(ctx)
	}
	if err == nil {
		return nil
	}
	problem := &issue{Code: "Unknown", Message: err.Error()}
	errors.As(err, &problem)
	return problem
}

func (op operation) complete(problem *issue) {
	if op.update != nil {
		op.history.running = nil
		op.update.Status = "Successful"
		*op.status = active
		if problem != nil {
			op.update.Status = "Failed"
			op.update.Errors = []errorDetail{errorDetail(*problem)}
		}
	}
	op.finish(problem)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// historyOf returns the update history that a call asks about. The cluster's history excludes node group and add-on
// updates.
func historyOf(r *request) (*updateHistory, error) {
	switch {
	case r.query.Has("nodegroupName") && r.query.Has("addonName"):
		return nil, invalidParameter("Only one of nodegroupName and addonName can be specified")
	case r.query.Has("nodegroupName"):
		g, err := r.nodegroup()
		if err != nil {
			return nil, err
		}
		return &g.history, nil
	case r.query.Has("addonName"):
		a, err := r.addon()
		if err != nil {
			return nil, err
		}
		return &a.history, nil
	}
	return &r.cluster.history, nil
}

func (s *Service) listUpdates(r *request) (any, error) {
	h, err := historyOf(r)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, u := range h.updates {
		ids = append(ids, u.ID)
	}
	return s.pageOfNames(r, "updateIds", ids)
}

func (s *Service) describeUpdate(r *request) (any, error) {
	h, err := historyOf(r)
	if err != nil {
		return nil, err
	}
	for _, u := range h.updates {
		if u.ID == r.id {
			return wrap("update", u), nil
		}
	}
	return nil, notFound("No update found for ID: %s", r.id)
}

// wrap returns a reply with one top-level field.
func wrap[T any](field string, value T) map[string]T { return map[string]T{field: value} }
