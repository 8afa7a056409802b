// Package activities holds the units of work that the workflows order. Each may
// run twice, or overlap its own timed-out attempt, so each reads before it writes.
package activities

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"k8s.io/utils/lru"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/fence"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/limits"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/trail"
)

// Grace is how long past its bound an attempt may spend on its last look.
const Grace = 5 * time.Minute

// lastLooks is how often a read may fail, once the bound has passed, before the
// step does. A bound that ran out while no worker was up deserves an answer.
const lastLooks = 2

// Activities are registered with the worker as a whole.
type Activities struct {
	aws    *cloud.Pool
	limits limits.Limits
	// fleetRuns holds the IDs of runs that are known to be a fleet's children.
	fleetRuns *lru.Cache
	// running counts the attempts under way.
	running atomic.Int64
}

// New returns the activities of a worker that reaches AWS through pool, and refuses what is outside allowed.
func New(pool *cloud.Pool, allowed limits.Limits) *Activities {
	return &Activities{aws: pool, limits: allowed, fleetRuns: lru.New(2000)}
}

// Call is the first argument of every activity.
type Call struct {
	Cluster spec.ClusterRef `json:"cluster"`
	// Identity, once known, keeps the run off a new cluster of the same name.
	Identity plan.Identity `json:"identity,omitzero"`
	// Step is the title under which the activity reports.
	Step string `json:"step"`
	// Action is the ID of the plan's action that the step carries out, if any.
	Action string `json:"action,omitempty"`
	// Deletes is what that action may delete. The transports withhold any other delete.
	Deletes guard.Approval `json:"deletes,omitzero"`
	// Locked is set once the run holds the cluster's lock. The transports withhold every write before that.
	Locked bool `json:"locked,omitempty"`
	// Bound runs from when the activity was first scheduled, across all attempts.
	Bound spec.Bound `json:"bound"`
	// Stall, if set, also bounds each stretch without progress.
	Stall spec.Bound `json:"stall,omitzero"`
	// Resumable is set where a failure leaves the run waiting for a person.
	Resumable bool `json:"resumable,omitempty"`
	// DryRun is set in a run that changes nothing.
	DryRun bool `json:"dryRun,omitempty"`
	// FirstContact makes missing credentials or access final. Later in a run,
	// they are more likely to come back than to have been wrong all along.
	FirstContact bool `json:"firstContact,omitempty"`
	// StripAfter is consent to strip finalizers that have held for so long.
	StripAfter spec.Duration `json:"stripAfter,omitempty"`
	// NotAfter, if set, is when the maintenance window closes.
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// attempt is one try at one activity.
type attempt struct {
	observe.Cluster
	call            Call
	began, deadline time.Time
	notes           *notebook
	secrets         *secrets.Resolver
}

var errStopping = errors.New("the worker is shutting down; another will take this step up")

// errLookAgain is a problem.NotYet from an activity that ends itself at its bound.
type errLookAgain struct{ error }

func (e errLookAgain) Unwrap() error { return e.error }

// perform runs look until it has an answer. It heartbeats, fences writes, polls
// while look says "not yet", and turns any other error into a retry decision.
func perform[T any](ctx context.Context, a *Activities, call Call, look func(context.Context, *attempt) (T, error)) (T, error) {
	info := activity.GetInfo(ctx)
	t := &attempt{
		Cluster:  observe.Cluster{Name: call.Cluster.Name, Pinned: call.Identity},
		call:     call,
		began:    info.ScheduledTime,
		deadline: info.ScheduledTime.Add(time.Duration(call.Bound.Limit)),
		notes:    openNotebook(ctx, Note{Step: call.Step, Action: call.Action}),
	}
	t.secrets = secrets.NewResolver(func(ctx context.Context, ref secrets.Reference) (string, error) { return t.AWS.Secret(ctx, ref) })
	defer t.Close()
	guarded := fence.With(guard.With(trail.With(ctx, call.Step), call.Deletes), a.confirmer(t))
	work, cancel := context.WithTimeout(guarded, max(time.Until(t.deadline), 0)+Grace)
	defer cancel()
	a.running.Add(1)
	defer a.running.Add(-1)
	go t.notes.heartbeat(work, a.running.Load)

	for failedLooks, looking := 0, work; ; {
		var result T
		var err error
		if t.AWS, err = a.session(work, call); err == nil {
			result, err = look(looking, t)
		}
		err = cmp.Or(guard.Withheld(work), err)
		if err == nil {
			return result, nil
		}
		if ctx.Err() != nil {
			return result, ctx.Err()
		}

		_, insists := errors.AsType[errLookAgain](err)
		err = t.classify(err)
		notYet, waiting := errors.AsType[*problem.NotYet](err)
		_, permanent := errors.AsType[*problem.Error](err)
		expired := time.Now().After(t.deadline)
		switch {
		case waiting && (!expired || insists):
			t.notes.waitingFor(ctx, t.secrets.Redact(notYet.Awaited))
			looking = cloud.Polling(work)
		case permanent, !expired:
			return result, t.failure(ctx, err)
		case waiting, failedLooks == lastLooks, time.Since(info.StartedTime) > time.Duration(call.Bound.Limit)/2:
			return result, t.failure(ctx, t.timedOut(err, call.Bound))
		default:
			failedLooks++
		}
		if err := pause(ctx, time.Since(info.ScheduledTime)); err != nil {
			return result, err
		}
	}
}

// performOn is perform for a step with no result. It first checks that the cluster is still the one that the run began with.
func performOn(ctx context.Context, a *Activities, call Call, look func(context.Context, *attempt) error) (Done, error) {
	checked := false
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		if !checked {
			if _, err := t.Describe(ctx); unlessAbsent(err) != nil {
				return Done{}, err
			}
			checked = true
		}
		return Done{}, look(ctx, t)
	})
}

// await is perform's loop for one part of an activity, where starting over would be costly.
// It also sits out transient errors, and returns the last error once the bound has passed.
// Where the call has a stall bound, it gives up after that long without progress; see stallClock.
func (t *attempt) await(ctx context.Context, check func() error) error {
	var last string
	for changed, looked := time.Now(), time.Now(); ; {
		err := check()
		if err == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		err = t.classify(err)
		if _, permanent := errors.AsType[*problem.Error](err); permanent || time.Now().After(t.deadline) {
			return err
		}
		stall := t.call.Stall
		if stall.Limit > 0 && t.notes.recordLook(time.Since(looked), err) > time.Duration(stall.Limit) {
			return t.timedOut(err, stall)
		}
		looked = time.Now()
		awaited := "an answer, after: " + err.Error()
		if notYet, waiting := errors.AsType[*problem.NotYet](err); waiting {
			if awaited = notYet.Awaited; awaited != last {
				last, changed = awaited, time.Now()
			}
		}
		t.notes.waitingFor(ctx, t.secrets.Redact(awaited))
		if err := pause(ctx, time.Since(changed)); err != nil {
			return err
		}
	}
}

// pause polls quick operations quickly, then every second, and every two once that is a hundredth of the wait.
func pause(ctx context.Context, waited time.Duration) error {
	longest := min(max(waited/100, time.Second), 2*time.Second)
	select {
	case <-time.After(min(max(waited/16, 200*time.Millisecond), longest)):
		return nil
	case <-activity.GetWorkerStopChannel(ctx):
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
}

// requestToken is the same for every attempt at one activity, and for no other.
// EKS wants 33 to 126 characters.
func requestToken(ctx context.Context, which ...string) *string {
	info := activity.GetInfo(ctx)
	sum := sha256.Sum256([]byte(info.WorkflowExecution.RunID + "/" + info.ActivityID + strings.Join(which, "/")))
	return new("eksflow-" + hex.EncodeToString(sum[:20]))
}
