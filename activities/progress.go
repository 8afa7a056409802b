package activities

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	maxProgressText = 1000

	// firstHeartbeat is early, so that the status soon shows what a step waits for.
	firstHeartbeat = 500 * time.Millisecond
	// afterConfirmation is how long a confirmation stands in for a heartbeat. It outlasts the interval, so that a wait
	// that repeats a refused write sends nothing else.
	afterConfirmation = step.HeartbeatInterval + time.Second
)

// progressReporter publishes an attempt's progress. Heartbeats add nothing to the history, but a query cannot see them,
// so changes are also signalled. The gap between signals doubles, so a wait of any length adds only a few events.
type progressReporter struct {
	info activity.Info

	mu     sync.Mutex
	latest protocol.Progress
	stall  step.StallClock
	// confirmedAt is when Temporal last confirmed the attempt for a write.
	confirmedAt time.Time

	// signalMu guards the fields below it, because Helm reports from its own goroutine.
	signalMu      sync.Mutex
	lastSignalled string
	gap           time.Duration
	nextSignal    time.Time
}

// heartbeatDetails is the payload of a heartbeat. It also decodes as its embedded type alone.
type heartbeatDetails struct {
	protocol.Progress
	Stall step.StallClock `json:"stall,omitzero"`
}

// newProgressReporter returns a reporter that continues the previous attempt's stall clock.
func newProgressReporter(ctx context.Context, first protocol.Progress) *progressReporter {
	r := &progressReporter{info: activity.GetInfo(ctx), latest: first, gap: 3 * time.Second}
	r.nextSignal = time.Now().Add(r.gap)
	if r.info.Attempt > 1 {
		activity.GetLogger(ctx).Info("Retrying a step", "Step", first.Step)
	}
	if activity.HasHeartbeatDetails(ctx) {
		var last heartbeatDetails
		if err := activity.GetHeartbeatDetails(ctx, &last); err != nil {
			activity.GetLogger(ctx).Warn("Could not read the last attempt's progress", "Error", err)
		}
		r.stall = last.Stall
	}
	return r
}

func (r *progressReporter) details() heartbeatDetails {
	r.mu.Lock()
	defer r.mu.Unlock()
	return heartbeatDetails{Progress: r.latest, Stall: r.stall}
}

// RecordPoll implements step.Reporter.
func (r *progressReporter) RecordPoll(elapsed time.Duration, err error) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stall = r.stall.After(elapsed, err)
	return r.stall.Stalled
}

// heartbeat sends heartbeats until ctx ends, so that a slow call is not mistaken for a dead worker.
func (r *progressReporter) heartbeat(ctx context.Context) {
	timer := time.NewTimer(firstHeartbeat)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		if left := time.Until(r.lastConfirmed().Add(afterConfirmation)); left > 0 {
			timer.Reset(left)
			continue
		}
		activity.RecordHeartbeat(ctx, r.details())
		timer.Reset(step.HeartbeatInterval)
	}
}

func (r *progressReporter) lastConfirmed() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.confirmedAt
}

// confirmAttempt asks Temporal whether the attempt is still current. Unlike RecordHeartbeat, it waits for the answer.
func (r *progressReporter) confirmAttempt(ctx context.Context) error {
	err := activity.GetClient(ctx).RecordActivityHeartbeat(ctx, r.info.TaskToken, r.details())
	if temporal.IsCanceledError(err) {
		r.passOnCancel(ctx)
	}
	if err != nil {
		return fmt.Errorf("the attempt was not confirmed as current by Temporal: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.confirmedAt = time.Now()
	return nil
}

// passOnCancel has the SDK cancel the attempt's context, which it does only on the reply to a heartbeat of its own.
// Otherwise the withheld write would end the attempt as failed, and the run with it.
func (r *progressReporter) passOnCancel(ctx context.Context) {
	activity.RecordHeartbeat(ctx, r.details())
	select {
	case <-ctx.Done():
	case <-time.After(step.HeartbeatInterval): // The SDK may hold the heartbeat back for less than this.
	}
}

// WaitingFor implements step.Reporter.
func (r *progressReporter) WaitingFor(ctx context.Context, what string) {
	what = text.Truncate(what, maxProgressText)
	r.mu.Lock()
	r.latest.WaitingFor = what
	r.mu.Unlock()
	r.signalMu.Lock()
	defer r.signalMu.Unlock()
	if what == r.lastSignalled || time.Now().Before(r.nextSignal) || !r.signalsOnThisAttempt() {
		return
	}
	// A later attempt continues with the gap that the wait has reached.
	r.gap = max(2*r.gap, time.Since(r.info.ScheduledTime))
	r.lastSignalled = what
	r.nextSignal = time.Now().Add(r.gap)
	r.signal(ctx, r.details().Progress)
}

// reportRetry signals the error for which the attempt will be retried.
func (r *progressReporter) reportRetry(ctx context.Context, cause string) {
	if r.signalsOnThisAttempt() {
		latest := r.details()
		r.signal(ctx, protocol.Progress{
			Step: latest.Step, Action: latest.Action, LastError: text.Truncate(cause, maxProgressText),
		})
	}
}

// signalsOnThisAttempt reports whether this attempt sends signals. Only attempts 1 to 4, 8, 16 and so on do.
func (r *progressReporter) signalsOnThisAttempt() bool {
	return r.info.Attempt < 4 || r.info.Attempt&(r.info.Attempt-1) == 0
}

func (r *progressReporter) signal(ctx context.Context, progress protocol.Progress) {
	execution := r.info.WorkflowExecution
	err := activity.GetClient(ctx).SignalWorkflow(ctx, execution.ID, execution.RunID, protocol.ProgressSignal, progress)
	if err != nil {
		activity.GetLogger(ctx).Warn("Could not report progress", "Error", err)
	}
}
