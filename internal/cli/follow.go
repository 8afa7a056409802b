package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// serverOutageTimeout is how long the command keeps following a run while Temporal is unreachable.
const serverOutageTimeout = 10 * time.Minute

type followOptions struct {
	// prompt asks for approval if the command runs at a terminal.
	prompt bool
	// cancelling makes a cancelled run exit 0.
	cancelling bool
	// approvedPlan is the hash of a plan that was approved before a resume. It is not printed again.
	approvedPlan string
}

// follower shows one run until it ends or waits for approval or resume.
type follower struct {
	*app
	followOptions
	run     runRef
	display *display

	last                   snapshot
	shownPlan, shownAdvice string
	clusters               map[string]api.ClusterState
	view                   clusterView
	lastProblem            string
	lastContact            time.Time

	input *lineReader
	// asked is the prompt on the screen. answered was answered here, though the run's status may not show that yet.
	asked, answered approvalPrompt
}

// follow shows a run until it ends, waits for approval or resume, or the user presses Ctrl-C.
func (a *app) follow(ctx context.Context, run runRef, options followOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &follower{
		app: a, followOptions: options, run: run, display: newDisplay(a.stderr), input: newLineReader(),
		lastContact: time.Now(), clusters: map[string]api.ClusterState{},
		view: clusterView{updates: make(chan []*clusterProgress, 1)},
	}
	snapshots := a.pollSnapshots(ctx, run)
	redraw := time.NewTicker(500 * time.Millisecond)
	defer redraw.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			f.display.clear()
			a.progress("\nDetached. The run continues.\n  Follow it:  eksflow watch %s\n  Stop it: "+
				"   eksflow cancel %s", run.selectorFlags(), run.selectorFlags())
			return exitError(exitDetached)
		case o := <-snapshots:
			if ctx.Err() == nil {
				err = f.handleSnapshot(o)
			}
		case line := <-f.input.lines:
			err = f.handleAnswer(ctx, line)
		case progress := <-f.view.updates:
			f.showClusterProgress(progress)
		case <-redraw.C:
			if f.asked == (approvalPrompt{}) {
				f.refreshClusters(ctx)
				f.showSteps()
			}
		}
		if err != nil {
			f.display.clear()
			return err
		}
	}
}

// handleSnapshot shows a snapshot. It returns an error, which may be exitError(exitOK), when following should stop.
func (f *follower) handleSnapshot(o snapshotResult) error {
	if o.err != nil {
		return f.handleReadError(o.err)
	}
	if f.lastProblem != "" {
		f.display.notice("The run is reachable again.")
	}
	justAttached := f.last.Phase == ""
	f.last = o.snapshot
	f.run = o.runRef
	f.lastProblem = ""
	f.lastContact = time.Now()
	waiting := o.Phase == api.PhaseAwaitingApproval && currentPrompt(o.snapshot) != f.answered && !f.cancelling
	if f.asked != (approvalPrompt{}) {
		if currentPrompt(o.snapshot) == f.asked {
			return nil
		}
		f.asked = approvalPrompt{}
		f.progress("\nThe run was answered elsewhere.")
	}

	f.showPlan(o.snapshot)
	f.showClusters(o.snapshot, justAttached)
	f.showSteps()
	if o.lockHolderAdvice != "" && o.Phase != api.PhaseFinished && o.lockHolderAdvice != f.shownAdvice {
		f.shownAdvice = o.lockHolderAdvice
		f.display.notice(o.lockHolderAdvice)
	}
	switch {
	case o.NeedsRestart:
		return f.exitWhileWaiting(o.snapshot)
	case o.Phase == api.PhaseFinished:
		return f.finish(o.snapshot)
	case waiting:
		return f.promptForApproval(o.snapshot)
	case (o.Phase == api.PhaseBlocked || o.Phase == api.PhasePaused) && !f.cancelling:
		return f.exitWhileWaiting(o.snapshot)
	}
	return nil
}

func (f *follower) finish(s snapshot) error {
	f.display.clear()
	if s.Spec != nil && !f.wantsJSON() {
		return f.printClusterFile(s)
	}
	if err := f.printResult(s); err != nil {
		return err
	}
	if s.Expiry != nil {
		f.progress("%s", expiryText(s.Cluster.Name, *s.Expiry))
	}
	if f.cancelling && s.Outcome == api.OutcomeCancelled {
		return exitError(exitOK)
	}
	return exitError(exitCodeOf(s.Outcome))
}

// showPlan prints each new plan, after the steps that made it and before those that carry it out.
func (f *follower) showPlan(s snapshot) {
	if !s.HasChanges || s.PlanHash == f.shownPlan || f.cancelling {
		return
	}
	if s.Phase != api.PhaseAwaitingApproval && (s.Approved == nil || s.PlanHash == f.approvedPlan) {
		return
	}
	f.shownPlan = s.PlanHash
	for i, step := range s.Steps {
		if step.Title == protocol.PlanStep {
			f.display.show(s.Steps[:i+1])
		}
	}
	f.display.notice("\n" + planText(s.Plan) + "\n")
}

// handleReadError reports a failure to read the run. It returns an error if retrying is pointless or
// has gone on too long.
func (f *follower) handleReadError(err error) error {
	message := err.Error()
	if isMissingKeyError(err) {
		return failed(fmt.Errorf("%w\n%s The run stays open: eksflow watch %s", err, keysFix, f.run.selectorFlags()))
	}
	_, noAnswer := errors.AsType[noWorkerError](err)
	_, failing := errors.AsType[workflowTaskError](err)
	if noAnswer || failing {
		f.lastContact = time.Now()
	} else {
		message = "Cannot read the run from Temporal; retrying: " + message
	}
	if time.Since(f.lastContact) > serverOutageTimeout {
		return failed(fmt.Errorf("lost contact with Temporal: %w\nThe run continues. Follow it with: eksflow watch %s",
			err, f.run.selectorFlags()))
	}
	if message != f.lastProblem {
		f.lastProblem = message
		f.display.notice(message)
	}
	return nil
}

// exitWhileWaiting prints how to continue the run, and exits with exitWaiting.
func (f *follower) exitWhileWaiting(s snapshot) error {
	f.display.clear()
	if err := f.printWaiting(s); err != nil {
		return err
	}
	return exitError(exitWaiting)
}
