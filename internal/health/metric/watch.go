package metric

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// readInterval is the time between the starts of two readings. With readTimeout, it bounds how late a gate that
	// fires is noticed.
	readInterval = 10 * time.Second
	// retryInterval takes its place after a reading that is no pass.
	retryInterval = 5 * time.Second
	// maxCredit is the most time that one passing reading vouches for, should the worker have been frozen.
	maxCredit = readInterval + readTimeout
)

// Gates are a run's metric gates, and how to judge them.
type Gates struct {
	Checks []api.HealthCheck `json:"checks,omitempty"`
	// Limit is how long a gate may go without a pass, unless it fires.
	Limit spec.Timeout `json:"limit,omitzero"`
	// MayRecover gives a gate that fires the same time. An alert outlasts the rollback that cures it.
	MayRecover bool `json:"mayRecover,omitempty"`
	// Untried makes an invalid gate fail at once. Later in a run, its alarm or secret may be being recreated.
	Untried bool `json:"untried,omitempty"`
}

// Watch waits until it has seen every gate pass for a length of time. Time without an answer does not count.
type Watch struct {
	gates  Gates
	length time.Duration
	// isHold is set if the time must be seen by one attempt, and before its deadline.
	isHold bool
	reader Reader
	now    func() time.Time

	readAt, next time.Time
	passedFor    time.Duration
	// failingSince has the gates whose last reading was no pass.
	failingSince map[string]time.Time
	// outcome is that of the last reading.
	outcome error
}

// NewWatch returns a watch whose time adds up over the attempts at its activity.
func NewWatch(gates Gates, length time.Duration) *Watch {
	return &Watch{gates: gates, length: length, now: time.Now, failingSince: map[string]time.Time{}}
}

// NewHold returns the watch of a health gate. It also fails if a gate does not pass at the attempt's deadline.
func NewHold(gates Gates, steady time.Duration) *Watch {
	w := NewWatch(gates, steady)
	w.isHold = true
	return w
}

// Poll reads the gates if they are due, and returns a problem.NotYet until they have passed for long enough. It fails
// as soon as one fires, and once one has had no pass for the limit.
func (w *Watch) Poll(ctx context.Context, attempt *step.Attempt) error {
	began := w.now()
	if len(w.gates.Checks) == 0 || began.Before(w.next) {
		return w.outcome
	}
	readings := w.reader.Read(ctx, attempt, w.gates.Checks)
	if err := ctx.Err(); err != nil {
		return err
	}
	var seen time.Duration
	if !w.readAt.IsZero() {
		seen = min(w.now().Sub(w.readAt), maxCredit)
	}
	w.readAt = w.now()
	if w.outcome = w.judge(readings, w.isHold && attempt.IsExpired()); w.outcome != nil {
		w.next = began.Add(retryInterval)
		return w.outcome
	}
	if w.isHold {
		w.passedFor += seen
	} else {
		// Heartbeats carry this clock to the next attempt, and it stands still between the two.
		w.passedFor = attempt.Progress.RecordPoll(seen, nil)
	}
	w.next = began.Add(readInterval)
	if left := w.length - w.passedFor; left > 0 {
		if end := w.readAt.Add(left); end.Before(w.next) {
			w.next = end
		}
		w.outcome = step.KeepPolling(problem.Await("the metric gates to hold for %s", api.Duration(w.length)))
	}
	return w.outcome
}

// judge returns nil if every gate passes, a problem.NotYet if those that do not still have time, and else the failure.
func (w *Watch) judge(readings []Reading, expired bool) error {
	var failed, pending []string
	limit := w.gates.Limit
	for _, r := range readings {
		if r.State == Passing {
			delete(w.failingSince, r.Name)
			continue
		}
		if w.failingSince[r.Name].IsZero() {
			w.failingSince[r.Name] = w.readAt
		}
		if r.State == Firing {
			w.passedFor = 0
		}
		switch {
		case r.State == Firing && !w.gates.MayRecover:
			failed = append(failed, heading(r.Name)+"is firing: "+r.Detail)
		case r.State == Invalid && w.gates.Untried:
			failed = append(failed, heading(r.Name)+"is invalid: "+r.Detail)
		case expired, w.readAt.Sub(w.failingSince[r.Name]) > time.Duration(limit.Limit):
			failed = append(failed, heading(r.Name)+
				fmt.Sprintf("did not pass within %s (timeouts.%s): %s", limit.Limit, limit.Name, r.Detail))
		default:
			pending = append(pending, heading(r.Name)+"to pass: "+r.Detail)
		}
	}
	switch {
	case len(failed) > 0:
		return problem.New(problem.Failed, "%s", strings.Join(failed, "\n"))
	case len(pending) > 0:
		return step.KeepPolling(problem.Await("%s", text.JoinFirst(pending, 3)))
	}
	return nil
}

func heading(name string) string { return "metric gate " + name + " " }

// FailedIn returns the names of the gates that the message of a watch's failure reports.
func FailedIn(message string, gates []api.HealthCheck) (names []string) {
	for _, gate := range gates {
		if strings.Contains("\n"+message, "\n"+heading(gate.Name)) {
			names = append(names, gate.Name)
		}
	}
	return names
}
