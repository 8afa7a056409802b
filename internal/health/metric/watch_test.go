package metric

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	down    = "down"
	badData = `{"status":"error","errorType":"bad_data","error":"parse error"}`
)

// simulation polls watches once for each second of a fake clock. It is also their attempts' step.Reporter.
type simulation struct {
	t       *testing.T
	gates   Gates
	attempt *step.Attempt
	now     time.Time
	answer  atomic.Value
	queries atomic.Int32
	clock   step.StallClock
}

func newSimulation(t *testing.T) *simulation {
	s := &simulation{t: t, attempt: steptest.New(t).Attempt(), now: time.Unix(1, 0)}
	s.attempt.Progress = s
	s.attempt.Timeout.Limit = api.Duration(time.Hour)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		s.queries.Add(1)
		answer(w, http.StatusOK, s.answer.Load().(string))
	})
	s.gates = Gates{
		Checks: []api.HealthCheck{{Name: "errors", Prometheus: &api.PrometheusQuery{URL: url, Query: "up == 0"}}},
		Limit:  spec.Timeout{Name: "health", Limit: api.Duration(15 * time.Minute)},
	}
	return s
}

func (*simulation) WaitingFor(context.Context, string) {}

func (s *simulation) RecordPoll(elapsed time.Duration, err error) time.Duration {
	s.clock = s.clock.After(elapsed, err)
	return s.clock.Stalled
}

// run polls while the server gives one answer, until the watch ends or the time is up.
func (s *simulation) run(w *Watch, answer string, limit time.Duration) (took time.Duration, err error) {
	w.now = func() time.Time { return s.now }
	s.answer.Store(answer)
	for ; ; took += time.Second {
		err = w.Poll(s.t.Context(), s.attempt)
		if _, waiting := errors.AsType[*problem.NotYet](err); !waiting || took == limit {
			return took, err
		}
		s.now = s.now.Add(time.Second)
	}
}

func (s *simulation) requireWaits(w *Watch, answer string, length time.Duration, awaited string) {
	s.t.Helper()
	_, err := s.run(w, answer, length)
	steptest.RequireWaiting(s.t, err, awaited)
}

func TestSeriesFailsAWatchAtItsNextReading(t *testing.T) {
	s := newSimulation(t)
	w := NewWatch(s.gates, time.Hour)
	s.requireWaits(w, noSeries, time.Minute, "to hold for 1h")
	require.EqualValues(t, 7, s.queries.Load())
	took, err := s.run(w, oneSeries, time.Hour)
	require.EqualError(t, err, "metric gate errors is firing: the query returns 1 series: ALERTS{alertname=Errors}")
	require.Equal(t, readInterval, took)
	require.Equal(t, []string{"errors"},
		FailedIn(err.Error(), append(s.gates.Checks, api.HealthCheck{Name: "error"})))
}

func TestSoakCountsOnlyTheTimeThatItSaw(t *testing.T) {
	s := newSimulation(t)
	w := NewWatch(s.gates, 5*time.Minute)
	s.requireWaits(w, noSeries, time.Minute, "to hold")
	s.requireWaits(w, down, 10*time.Minute, "metric gate errors to pass")
	s.requireWaits(w, noSeries, time.Minute, "to hold")

	// The worker dies, and another takes over an hour later.
	s.now = s.now.Add(time.Hour)
	took, err := s.run(NewWatch(s.gates, 5*time.Minute), noSeries, time.Hour)
	require.NoError(t, err)
	require.InDelta(t, 3*time.Minute, took, float64(readInterval))
}

func TestGateThatStaysUnansweredFailsAtTheLimit(t *testing.T) {
	for _, answer := range []string{down, badData} {
		s := newSimulation(t)
		w := NewWatch(s.gates, time.Hour)
		s.requireWaits(w, answer, 14*time.Minute, "to pass")
		s.requireWaits(w, noSeries, time.Minute, "to hold")
		took, err := s.run(w, answer, time.Hour)
		require.ErrorContains(t, err, "metric gate errors did not pass within 15m (timeouts.health)")
		require.InDelta(t, 15*time.Minute, took, float64(maxCredit))
	}
}

func TestInvalidGateFailsAtOnceBeforeTheFirstChange(t *testing.T) {
	s := newSimulation(t)
	s.gates.Untried = true
	took, err := s.run(NewWatch(s.gates, 0), badData, time.Hour)
	require.ErrorContains(t, err, "is invalid: the server refuses the query: parse error")
	require.Zero(t, took)
}

func TestRollbacksHoldWaitsForAnAlertToClearAndStayClear(t *testing.T) {
	s := newSimulation(t)
	s.gates.MayRecover = true
	w := NewHold(s.gates, 33*time.Second)
	s.requireWaits(w, noSeries, 20*time.Second, "to hold")
	s.requireWaits(w, oneSeries, 5*time.Minute, "ALERTS")
	took, err := s.run(w, noSeries, time.Hour)
	require.NoError(t, err)
	require.Equal(t, 33*time.Second, took)

	s.attempt.Timeout.Limit = 0
	_, err = s.run(NewHold(s.gates, 0), oneSeries, 0)
	require.ErrorContains(t, err, "did not pass within")
}
