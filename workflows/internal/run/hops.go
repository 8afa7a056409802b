package run

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// HopState is how a hop ended, if the run can continue.
type HopState int

// A runbook returns the exported states. The engine derives the others from a step's error.
const (
	// HopDone means that the hop is done, and more follow.
	HopDone HopState = iota + 1
	// HopLast means that the last hop is done.
	HopLast
	// HopReplan means that the hop must be planned again.
	HopReplan
	hopBlocked
	hopPaused
	hopOutsideWindow
)

// hopEndError carries a state from a step up to the hop loop.
type hopEndError HopState

func (hopEndError) Error() string { return "the hop ended early" }

// EndHop returns the error with which a stage ends its hop early, in the given state.
func EndHop(state HopState) error { return hopEndError(state) }

// HopLoop is a runbook's part in LoopOverHops.
type HopLoop struct {
	// Next runs what is left of the next hop.
	Next func(workflow.Context) (HopState, error)
	// Windows are the maintenance windows to wait for, when a step finds them closed.
	Windows []api.Window
	// OnResume is given each resume's options, before the next call of Next.
	OnResume func(api.Resume)
}

// LoopOverHops runs hops until the last is done. A pause, a block or a closed window ends the hop instead of holding
// its step, so that the runbook plans again after the wait.
func (r *Run) LoopOverHops(ctx workflow.Context, loop HopLoop) error {
	r.inHops = true
	defer func() { r.inHops = false }()
	for {
		state, blocked, err := classifyHop(loop.Next(ctx))
		if err != nil {
			return err
		}
		switch state {
		case HopLast:
			r.mayHaveCordons = false
			return nil
		case HopDone, HopReplan:
		case hopBlocked:
			err = r.handleInterruption(ctx, loop, blocked)
		case hopPaused:
			r.Gate.NoteUnwatched("the pause")
			err = r.handleInterruption(ctx, loop, nil)
		case hopOutsideWindow:
			r.Gate.NoteUnwatched("the wait for a maintenance window")
			_, err = r.AwaitWindow(ctx, loop.Windows, func() bool { return r.Status.PauseRequested || r.stopRequested })
		}
		if err != nil {
			return err
		}
	}
}

// classifyHop returns the state in which a hop ended, and its block if it is blocked. An error ends the run.
func classifyHop(state HopState, err error) (HopState, *blockedError, error) {
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		return hopBlocked, blocked, nil
	}
	if early, ok := errors.AsType[hopEndError](err); ok {
		return HopState(early), nil, nil
	}
	if HasKind(err, problem.OutsideWindow) {
		return hopOutsideWindow, nil, nil
	}
	return state, nil, err
}

// handleInterruption waits for a resume after a block or a pause, and applies its options. blocked is nil for a pause.
func (r *Run) handleInterruption(ctx workflow.Context, loop HopLoop, blocked *blockedError) error {
	if blocked != nil && r.inFleet {
		return blocked.cause
	}
	resume, err := r.waitForResume(ctx, blocked)
	if err != nil {
		return err
	}
	loop.OnResume(resume)
	if !resume.Skip {
		r.Gate.NoteUnwatched("the wait for resume")
		return nil
	}
	r.uncordonNodes(ctx)
	return r.skipStep(ctx, blocked)
}
