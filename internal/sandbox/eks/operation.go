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

// history is the updates of one cluster, node group or add-on.
type history struct {
	updates []*update
	running *update
}

// operation is background work that a call starts.
type operation struct {
	// version is what it moves to, for the journal.
	version string
	// minimum is how long it takes even if the work is quicker.
	minimum time.Duration
	// work changes Kubernetes. It runs without the lock, so it reads no guarded state.
	work func(context.Context) error
	// finish records the result, under the lock. Its argument is nil for success.
	finish func(*issue)

	// An update also has these. Its resource's status turns UPDATING after a lag.
	update  *update
	history *history
	status  *status
}

// newUpdate leaves out parameters that have no value.
func newUpdate(kind string, params ...param) *update {
	return &update{
		ID: uuid.NewString(), Status: "InProgress", Type: kind, CreatedAt: now(), Errors: []errorDetail{},
		Params: slices.DeleteFunc(params, func(p param) bool { return p.Value == "" }),
	}
}

// sabotage is the faults that hit one operation.
type sabotage struct {
	hold, fail, hollow *fault.Hit
}

// start runs op in the background, until it ends or its cluster is removed. The caller holds the lock.
func (s *Service) start(r *request, op operation) {
	c, began, lag := r.cluster, time.Now(), r.behavior.StatusLag.Duration
	event := journal.Event{Cluster: r.Cluster, Operation: r.Operation, Resource: r.Resource, Version: op.version}
	op.minimum = s.jittered(op.minimum, *r.behavior.Jitter, event)
	if c.light && r.Operation != "UpdateClusterVersion" {
		op.work = func(context.Context) error { return nil } // its Kubernetes is not its own to change
	}
	if op.update != nil {
		event.UpdateID = op.update.ID
		op.history.updates, op.history.running = append(op.history.updates, op.update), op.update
		if lag == 0 {
			*op.status = updating
		}
	}
	record := func(phase journal.Phase) {
		event.Time, event.Phase = time.Now(), phase
		s.config.Events.Append(event)
	}
	record(journal.Started)
	faults := sabotage{
		hold:   s.config.Faults.Strike(r.Target(), scenario.HoldOperation),
		fail:   s.config.Faults.Strike(r.Target(), scenario.FailOperation),
		hollow: s.config.Faults.Strike(r.Target(), scenario.HollowOperation),
	}
	c.tasks.Go(func() {
		lagging := time.AfterFunc(lag, func() { s.showUpdating(op) })
		problem := op.perform(c.life, faults)
		// However long the lag, UPDATING shows before the end.
		sleep(c.life, time.Until(began.Add(op.minimum/2)))
		if lagging.Stop() {
			s.showUpdating(op)
			sleep(c.life, min(op.minimum/2, 250*time.Millisecond))
		}
		sleep(c.life, time.Until(began.Add(op.minimum)))

		s.mu.Lock()
		defer s.mu.Unlock()
		if c.life.Err() != nil {
			problem = &issue{Code: "Unknown", Message: "the cluster was removed"}
		}
		if problem == nil {
			record(journal.Successful)
		} else {
			record(journal.Failed)
		}
		op.conclude(problem)
	})
}

// jittered leaves the cluster's name out of the draw, so that clusters that do the same work can be compared.
func (s *Service) jittered(d time.Duration, jitter float64, what journal.Event) time.Duration {
	seed := sha256.Sum256(fmt.Appendf(nil, "%d/%s/%s/%s", s.config.Seed, what.Operation, what.Resource, what.Version))
	draw := rand.New(rand.NewChaCha8(seed)).Float64()
	return d + time.Duration(float64(d)*jitter*(2*draw-1))
}

func (s *Service) showUpdating(op operation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.update != nil && op.history.running == op.update {
		*op.status = updating
	}
}

func (op operation) perform(ctx context.Context, faults sabotage) *issue {
	var err error
	if faults.hold != nil {
		err = faults.hold.Wait(ctx)
	}
	if faults.fail != nil {
		return &issue{Code: cmp.Or(faults.fail.Code, "Unknown"), Message: cmp.Or(faults.fail.Message, "injected by the sandbox")}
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

func (op operation) conclude(problem *issue) {
	if op.update != nil {
		op.history.running, op.update.Status, *op.status = nil, "Successful", active
		if problem != nil {
			op.update.Status, op.update.Errors = "Failed", []errorDetail{errorDetail(*problem)}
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

// historyOf finds the updates that a call asks about. Those of a node group or
// add-on are not among the cluster's.
func historyOf(r *request) (*history, error) {
	switch {
	case r.query.Has("nodegroupName") && r.query.Has("addonName"):
		return nil, invalid("Only one of nodegroupName and addonName can be specified")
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

// wrap gives a reply its one top-level field.
func wrap[T any](field string, value T) map[string]T { return map[string]T{field: value} }
