package workflows

import (
	"errors"

	"github.com/eksflow/eksflow/internal/problem"
)

// hopState is how a hop ended, if the run can continue.
type hopState int

const (
	hopDone hopState = iota + 1
	// hopLast is done, and the last hop.
	hopLast
	hopReplan
	hopBlocked
	hopPaused
	hopOutsideWindow
)

// hopEnd is a hop's final state, and its block if it is blocked.
type hopEnd struct {
	state   hopState
	blocked *blockedError
}

// hopEndError is the error that carries a state from a step up to the hop loop.
type hopEndError hopState

func (hopEndError) Error() string { return "the hop ended early" }

// hopEndOf returns the state in which a hop ended. If it returns an error, the run ends.
func hopEndOf(state hopState, err error) (hopEnd, error) {
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		return hopEnd{state: hopBlocked, blocked: blocked}, nil
	}
	if early, ok := errors.AsType[hopEndError](err); ok {
		return hopEnd{state: hopState(early)}, nil
	}
	if hasKind(err, problem.OutsideWindow) {
		return hopEnd{state: hopOutsideWindow}, nil
	}
	return hopEnd{state: state}, err
}
