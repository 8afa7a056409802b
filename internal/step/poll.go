package step

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
)

// maxErrorsAfterDeadline is how many transient errors Run tolerates after the deadline. A timeout that expired while
// no worker was up should still get a real answer from the cluster.
const maxErrorsAfterDeadline = 2

// HeartbeatInterval is the least time between a waiting attempt's heartbeats, each of which Temporal stores and may
// bill. Three fit in the ten seconds after which it considers the worker dead.
const HeartbeatInterval = 3 * time.Second

// quickRetries is how long an unchanged wait may repeat a refused write at every poll.
const quickRetries = 2 * HeartbeatInterval

// ErrWorkerStopping ends an attempt whose worker is shutting down.
var ErrWorkerStopping = errors.New("the worker is shutting down; another worker will continue this step")

type keepPollingError struct{ error }

func (e keepPollingError) Unwrap() error { return e.error }

// KeepPolling marks a problem.NotYet so that Run continues past the deadline, for an activity that handles its own
// timeout. It returns any other error, or nil, unchanged.
func KeepPolling(err error) error {
	if _, waiting := errors.AsType[*problem.NotYet](err); waiting {
		return keepPollingError{err}
	}
	return err
}

// Run calls try until it returns something other than a problem.NotYet, or the timeout expires. It returns a
// *problem.Error for a permanent failure, and any other error for the retry policy. The argument of try is true once
// the activity is waiting, so that its reads can yield to others.
func (a *Attempt) Run(ctx context.Context, try func(polling bool) error) error {
	polling := false
	lateErrors := 0
	current := awaited{since: time.Now()}
	interval := func() time.Duration { return max(pollInterval(a.Elapsed()), a.writeBackoff(current)) }
	return a.poll(ctx, interval, func() (bool, error) {
		err := try(polling)
		if err == nil {
			return true, nil
		}
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		_, keepPolling := errors.AsType[keepPollingError](err)
		err = a.classify(err)
		notYet, waiting := errors.AsType[*problem.NotYet](err)
		_, permanent := errors.AsType[*problem.Error](err)
		expired := a.IsExpired()
		switch {
		case waiting && (!expired || keepPolling):
			a.Progress.WaitingFor(ctx, a.Secrets.Redact(notYet.Awaited))
			current.set(notYet.Awaited)
			polling = true
		case permanent, !expired:
			return false, err
		case waiting, lateErrors == maxErrorsAfterDeadline, time.Since(a.StartedAt) > time.Duration(a.Timeout.Limit)/2:
			return false, a.timeoutError(err, a.Timeout)
		default:
			lateErrors++
		}
		return false, nil
	})
}

// Wait polls one part of an activity, where starting the whole activity again would be costly. Unlike Run, it also
// waits out transient errors. It returns the last error once the deadline has passed, and a timeout after StallTimeout
// without progress; see StallClock.
func (a *Attempt) Wait(ctx context.Context, check func() error) error {
	current := awaited{since: time.Now()}
	polledAt := time.Now()
	interval := func() time.Duration { return max(pollInterval(time.Since(current.since)), a.writeBackoff(current)) }
	return a.poll(ctx, interval, func() (bool, error) {
		cause := check()
		if cause == nil || ctx.Err() != nil {
			return true, ctx.Err()
		}
		err := a.classify(cause)
		notYet, waiting := errors.AsType[*problem.NotYet](err)
		_, permanent := errors.AsType[*problem.Error](err)
		switch {
		case permanent, waiting && a.IsExpired():
			return false, err
		case a.IsExpired():
			return false, cause // Run classifies it, and a transient error must not be classified twice.
		case a.StallTimeout.Limit > 0 &&
			a.Progress.RecordPoll(time.Since(polledAt), err) > time.Duration(a.StallTimeout.Limit):
			return false, a.timeoutError(err, a.StallTimeout)
		}
		polledAt = time.Now()
		what := "an answer, after: " + err.Error()
		if waiting {
			what = notYet.Awaited
			current.set(what)
		}
		a.Progress.WaitingFor(ctx, a.Secrets.Redact(what))
		return false, nil
	})
}

// awaited is what a loop waits for, and since when.
type awaited struct {
	what  string
	since time.Time
}

func (w *awaited) set(what string) {
	if what != w.what {
		*w = awaited{what: what, since: time.Now()}
	}
}

// writeBackoff returns the least time until the next poll of a wait that repeats a refused write, such as an eviction.
// Each write needs a confirmation, which Temporal counts as a heartbeat.
func (a *Attempt) writeBackoff(current awaited) time.Duration {
	if a.LastConfirmed == nil || time.Since(current.since) < quickRetries {
		return 0
	}
	return time.Until(a.LastConfirmed().Add(HeartbeatInterval))
}

// poll calls condition until it is done or fails, ctx ends, or the worker stops.
func (a *Attempt) poll(ctx context.Context, interval wait.DelayFunc, condition func() (done bool, err error)) error {
	pollCtx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-a.WorkerStopping:
			stop()
		case <-pollCtx.Done():
		}
	}()
	var failure error
	interrupted := interval.Until(pollCtx, true, true, func(context.Context) (done bool, _ error) {
		done, failure = condition()
		return done || failure != nil, nil
	})
	if interrupted != nil {
		return cmp.Or(ctx.Err(), ErrWorkerStopping)
	}
	return failure
}

// pollInterval starts at 200 ms for quick operations, grows to one second, and reaches two seconds when that is a
// hundredth of the wait.
func pollInterval(waited time.Duration) time.Duration {
	longest := min(max(waited/100, time.Second), 2*time.Second)
	return min(max(waited/16, 200*time.Millisecond), longest)
}

func (a *Attempt) timeoutError(last error, timeout spec.Timeout) error {
	if _, waiting := errors.AsType[*problem.NotYet](last); waiting {
		return problem.New(problem.TimedOut,
			"still %v after %s (timeouts.%s). To keep waiting, %s", last, timeout.Limit, timeout.Name, a.RetryHint())
	}
	return problem.New(problem.TimedOut, "gave up after %s (timeouts.%s): %v", timeout.Limit, timeout.Name, last)
}
