package step

import (
	"context"
	"io"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// These tests run in synctest bubbles, so their waits take no real time.

type fakeReporter struct {
	awaited string
	clock   StallClock
}

func (r *fakeReporter) WaitingFor(_ context.Context, what string) { r.awaited = what }

func (r *fakeReporter) RecordPoll(elapsed time.Duration, err error) time.Duration {
	r.clock = r.clock.After(elapsed, err)
	return r.clock.Stalled
}

func newAttempt() *Attempt {
	return &Attempt{
		ScheduledAt: time.Now(), StartedAt: time.Now(),
		Timeout: spec.Timeout{Name: "addon", Limit: api.Duration(time.Minute)},
		Secrets: secrets.NewResolver(nil), Progress: &fakeReporter{},
	}
}

var errAWSUnreachable = &smithy.OperationError{
	ServiceID: "EKS", OperationName: "ListUpdates", Err: &url.Error{Op: "Get", Err: io.EOF},
}

func TestRunPollsOnlyWhileWaiting(t *testing.T) {
	notYet := problem.Await("a node")
	for name, test := range map[string]struct {
		// result is what the activity returns until it succeeds, after five minutes.
		result error
		endsAt time.Duration
		says   string
	}{
		"a permanent error fails at once": {result: problem.New(problem.Rejected, "no"), says: "no"},
		"a transient error is left to the retry policy": {
			result: errAWSUnreachable, says: "EKS ListUpdates got no answer",
		},
		"a wait ends at the timeout": {
			result: notYet, endsAt: time.Minute, says: "still waiting for a node after 1m (timeouts.addon)",
		},
		"KeepPolling outlasts the timeout": {result: KeepPolling(notYet), endsAt: 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := newAttempt()
				err := a.Run(t.Context(), func(polling bool) error {
					require.Equal(t, a.Elapsed() > 0, polling)
					if a.Elapsed() > 5*time.Minute {
						return nil
					}
					return test.result
				})
				require.InDelta(t, test.endsAt.Seconds(), a.Elapsed().Seconds(), 2)
				if test.says == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, test.says)
				}
			})
		})
	}
}

func TestAttemptThatStartsAfterTheDeadlineGetsAFewTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAttempt()
		a.ScheduledAt = time.Now().Add(-time.Hour)
		tries := 0
		err := a.Run(t.Context(), func(bool) error {
			tries++
			return errAWSUnreachable
		})
		require.ErrorContains(t, err, "gave up after 1m")
		require.Equal(t, maxErrorsAfterDeadline+1, tries)
	})
}

func TestWaitOutlastsAnAWSOutageAndThenBlamesAWS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAttempt()
		err := a.Run(t.Context(), func(bool) error {
			return a.Wait(t.Context(), func() error { return errAWSUnreachable })
		})
		require.Greater(t, a.Elapsed(), time.Minute)
		require.ErrorContains(t, err, "EKS ListUpdates got no answer")
		require.NotContains(t, err.Error(), "Kubernetes")
	})
}

func TestWaitStallsOnlyAfterProgressStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAttempt()
		a.StallTimeout = spec.Timeout{Name: "stall", Limit: api.Duration(10 * time.Second)}
		err := a.Wait(t.Context(), func() error { return podsLeft(max(30-int(a.Elapsed().Seconds()), 1), "pods") })
		require.ErrorContains(t, err, "timeouts.stall")
		require.InDelta(t, 40, a.Elapsed().Seconds(), 2)
	})
}

func TestPollingEndsOnCancellationOrWorkerShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiting := func() error { return problem.Await("a node") }
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(t, newAttempt().Wait(ctx, waiting), context.Canceled)

		a := newAttempt()
		stopping := make(chan struct{})
		a.WorkerStopping = stopping
		time.AfterFunc(time.Second, func() { close(stopping) })
		require.ErrorIs(t, a.Wait(t.Context(), waiting), ErrWorkerStopping)
		require.Equal(t, time.Second, a.Elapsed())
	})
}

func TestRequestTokenIsStableAcrossAttemptsOnly(t *testing.T) {
	first := &Attempt{ID: "run/1"}
	require.Equal(t, first.RequestToken(), (&Attempt{ID: "run/1", IsRetry: true}).RequestToken())
	require.NotEqual(t, first.RequestToken(), (&Attempt{ID: "run/2"}).RequestToken())
	require.NotEqual(t, first.RequestToken(), first.RequestToken("update"))
	require.GreaterOrEqual(t, len(*first.RequestToken()), 33)
}

func TestWaitThatRepeatsARefusedWriteSlowsToTheHeartbeatInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, loop := range map[string]func(*Attempt, func() error) error{
			"Run": func(a *Attempt, try func() error) error {
				return a.Run(t.Context(), func(bool) error { return try() })
			},
			"Wait": func(a *Attempt, try func() error) error { return a.Wait(t.Context(), try) },
		} {
			lateWrites := func(awaited func() string) (n int) {
				a := newAttempt()
				var confirmedAt time.Time
				a.LastConfirmed = func() time.Time { return confirmedAt }
				require.Error(t, loop(a, func() error {
					confirmedAt = time.Now()
					if a.Elapsed() > 30*time.Second && !a.IsExpired() {
						n++
					}
					return problem.Await("%s", awaited())
				}))
				return n
			}
			require.Equal(t, 10, lateWrites(func() string { return "a budget" }), name)
			require.Greater(t, lateWrites(func() string { return time.Now().String() }), 25, "%s makes progress", name)
		}
	})
}
