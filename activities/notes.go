package activities

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/text"
)

// NoteSignal carries a Note to the workflow, for its status query.
const NoteSignal = "progress report"

const maxNote = 1000

const (
	beatSpacing  = 20 * time.Millisecond
	quickestBeat = 500 * time.Millisecond
	// slowestBeat leaves three tries in the ten seconds after which Temporal takes the worker for dead.
	slowestBeat = 3 * time.Second
)

// Note is what a step has to say while it runs. Every heartbeat carries the latest.
type Note struct {
	Step       string `json:"step"`
	Action     string `json:"action,omitempty"`
	WaitingFor string `json:"waitingFor,omitempty"`
	LastError  string `json:"lastError,omitempty"`
}

// notebook keeps an attempt's note. Heartbeats are free but a query cannot see
// them, so changes are also signalled, each time at twice the distance: a wait
// of any length adds only a few events to the history.
type notebook struct {
	info activity.Info

	mu    sync.Mutex
	note  Note
	stall stallClock

	// These belong to whoever holds signalling, since Helm reports from a goroutine of its own.
	signalling sync.Mutex
	signalled  string
	gap        time.Duration
	nextSignal time.Time
}

func openNotebook(ctx context.Context, first Note) *notebook {
	n := &notebook{info: activity.GetInfo(ctx), note: first, gap: 3 * time.Second}
	n.nextSignal = time.Now().Add(n.gap)
	if n.info.Attempt > 1 {
		activity.GetLogger(ctx).Info("Taking up a step again", "Step", first.Step)
	}
	if activity.HasHeartbeatDetails(ctx) {
		var last heartbeatDetails
		if err := activity.GetHeartbeatDetails(ctx, &last); err != nil {
			activity.GetLogger(ctx).Warn("Could not read the last attempt's progress", "Error", err)
		}
		n.stall = last.Stall
	}
	return n
}

func (n *notebook) current() Note {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.note
}

// heartbeatDetails is what a heartbeat carries. It also reads as a plain Note.
type heartbeatDetails struct {
	Note
	Stall stallClock `json:"stall,omitzero"`
}

func (n *notebook) details() heartbeatDetails {
	n.mu.Lock()
	defer n.mu.Unlock()
	return heartbeatDetails{Note: n.note, Stall: n.stall}
}

// recordLook advances the stall clock, and returns how long there has been no progress.
func (n *notebook) recordLook(elapsed time.Duration, err error) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stall = n.stall.after(elapsed, err)
	return n.stall.Stalled
}

// heartbeat runs beside the work, so that a slow call is not taken for a dead worker.
// Each beat is a write to Temporal's database, so a worker with many attempts spaces them out.
func (n *notebook) heartbeat(ctx context.Context, attempts func() int64) {
	timer := time.NewTimer(quickestBeat)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(min(max(time.Duration(attempts())*beatSpacing, quickestBeat), slowestBeat))
			activity.RecordHeartbeat(ctx, n.details())
		case <-ctx.Done():
			return
		}
	}
}

// confirm is the fence's question. Unlike RecordHeartbeat, it waits for the answer.
func (n *notebook) confirm(ctx context.Context) error {
	if err := activity.GetClient(ctx).RecordActivityHeartbeat(ctx, n.info.TaskToken, n.details()); err != nil {
		return fmt.Errorf("the attempt was not confirmed as current by Temporal: %w", err)
	}
	return nil
}

func (n *notebook) waitingFor(ctx context.Context, what string) {
	what = text.Clip(what, maxNote)
	n.mu.Lock()
	n.note.WaitingFor = what
	n.mu.Unlock()
	n.signalling.Lock()
	defer n.signalling.Unlock()
	if what == n.signalled || time.Now().Before(n.nextSignal) || !n.signalsOnThisAttempt() {
		return
	}
	// A later attempt goes on at the distance that the wait has reached.
	n.signalled, n.gap = what, max(2*n.gap, time.Since(n.info.ScheduledTime))
	n.nextSignal = time.Now().Add(n.gap)
	n.signal(ctx, n.current())
}

func (n *notebook) retrying(ctx context.Context, cause string) {
	if n.signalsOnThisAttempt() {
		note := n.current()
		n.signal(ctx, Note{Step: note.Step, Action: note.Action, LastError: text.Clip(cause, maxNote)})
	}
}

// signalsOnThisAttempt thins out in the same way over attempts: 1 to 4, 8, 16 and so on.
func (n *notebook) signalsOnThisAttempt() bool {
	return n.info.Attempt < 4 || n.info.Attempt&(n.info.Attempt-1) == 0
}

func (n *notebook) signal(ctx context.Context, note Note) {
	run := n.info.WorkflowExecution
	if err := activity.GetClient(ctx).SignalWorkflow(ctx, run.ID, run.RunID, NoteSignal, note); err != nil {
		activity.GetLogger(ctx).Warn("Could not report progress", "Error", err)
	}
}
