// Package fault decides which calls the active faults hit.
package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Target is a call, request or connection that a fault may hit.
type Target struct {
	Cluster, Principal, Operation, Resource, UserAgent, WritesTo string
	// ExplicitOnly exempts the target from faults that name no operation.
	ExplicitOnly bool
}

// Hit is a fault that was triggered.
type Hit struct {
	scenario.Fault
	// Ended is closed when the fault is removed or expires. Reaching Times does not close it, so the last call that
	// the fault holds stays held.
	Ended       <-chan struct{}
	markHolding func()
}

// Wait blocks until the fault or the context ends.
func (h *Hit) Wait(ctx context.Context) error {
	h.markHolding()
	select {
	case <-h.Ended:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// IsActive reports whether h is not nil and its fault has not ended.
func (h *Hit) IsActive() bool {
	if h == nil {
		return false
	}
	select {
	case <-h.Ended:
		return false
	default:
		return true
	}
}

type entry struct {
	scenario.Fault
	id            string
	skipped, hits int
	random        *rand.Rand
	ctx           context.Context
	cancel        context.CancelFunc
	// holding is cancelled when a hit first waits.
	holding     context.Context
	markHolding context.CancelFunc
}

// Set holds a sandbox's faults.
type Set struct {
	seed     uint64
	mu       sync.Mutex
	entries  []*entry
	watchers []*func(scenario.Fault)
}

// NewSet returns an empty set whose random choices are determined by seed.
func NewSet(seed uint64) *Set { return &Set{seed: seed} }

// Add activates a fault and returns its ID.
func (s *Set) Add(f scenario.Fault) string {
	s.mu.Lock()
	n := len(s.entries) + 1
	e := &entry{Fault: f, id: "fault-" + strconv.Itoa(n), random: rand.New(rand.NewPCG(s.seed, uint64(n)))}
	e.holding, e.markHolding = context.WithCancel(context.Background())
	e.ctx, e.cancel = context.WithCancel(context.Background())
	s.entries = append(s.entries, e)
	watchers := slices.Clone(s.watchers)
	s.mu.Unlock()
	for _, notify := range watchers {
		(*notify)(f)
	}
	return e.id
}

// Watch calls notify with each new fault, before Add returns.
func (s *Set) Watch(notify func(scenario.Fault)) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, &notify)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watchers = slices.DeleteFunc(s.watchers, func(w *func(scenario.Fault)) bool { return w == &notify })
	}
}

// Remove ends a fault.
func (s *Set) Remove(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.find(id)
	if err == nil {
		e.cancel()
	}
	return err
}

// Hits returns how many times a fault was triggered, even after it has ended.
func (s *Set) Hits(id string) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.find(id)
	if err != nil {
		return 0, err
	}
	return e.hits, nil
}

// WaitForHold waits until a fault is holding a request, or the reply to a request that has taken effect.
func (s *Set) WaitForHold(ctx context.Context, id string) error {
	s.mu.Lock()
	e, err := s.find(id)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-e.holding.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Set) find(id string) (*entry, error) {
	i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.id == id })
	if i < 0 {
		return nil, fmt.Errorf("no fault has the ID %q", id)
	}
	return s.entries[i], nil
}

// Trigger fires the oldest fault of the given kinds that matches the target, counts the hit and returns it. It returns
// nil if no fault fires.
func (s *Set) Trigger(target Target, kinds ...scenario.FaultKind) *Hit {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if slices.Contains(kinds, e.Kind) && e.matches(target) && e.trigger() {
			return &Hit{Fault: e.Fault, Ended: e.ctx.Done(), markHolding: e.markHolding}
		}
	}
	return nil
}

func (e *entry) matches(t Target) bool {
	if t.ExplicitOnly && e.Operation == "" {
		return false
	}
	is := func(want, got string) bool { return want == "" || want == got }
	resource := is(e.Resource, t.Resource)
	if slices.Contains(scenario.RequestFaults, e.Kind) {
		resource = strings.Contains(t.Resource, e.Resource)
	}
	return resource && is(e.Cluster, t.Cluster) && is(e.Principal, t.Principal) && is(e.Operation, t.Operation) &&
		is(e.WritesTo, t.WritesTo) && strings.Contains(t.UserAgent, e.UserAgent)
}

func (e *entry) trigger() bool {
	switch {
	case e.ctx.Err() != nil, e.Times > 0 && e.hits >= e.Times:
		return false
	case e.skipped < e.Skip:
		e.skipped++
		return false
	case e.Probability > 0 && e.random.Float64() >= e.Probability:
		return false
	}
	e.hits++
	if e.hits == 1 && e.For.Duration > 0 {
		time.AfterFunc(e.For.Duration, e.cancel)
	}
	return true
}
