package workflows

import (
	"errors"

	"github.com/eksflow/eksflow/internal/problem"
)

// hopState is how a hop ended, where the run can go on.
type hopState int

const (
	hopDone hopState = iota + 1
	// hopLast is done, with no hop after it.
	hopLast
	hopReplan
	hopBlocked
	hopPaused
	hopOutsideWindow
)

// hopEnd is a state, with the obstacle of a hop that is blocked.
type hopEnd struct {
	state   hopState
	blocked *obstacle
}

// earlyEnd carries a state from within a step up to the hop.
type earlyEnd hopState

func (earlyEnd) Error() string { return "the hop ended early" }

// endOf names the state in which a hop ended. An error that it returns ends the run.
func endOf(state hopState, err error) (hopEnd, error) {
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		return hopEnd{state: hopBlocked, blocked: blocked}, nil
	}
	if early, ok := errors.AsType[earlyEnd](err); ok {
		return hopEnd{state: hopState(early)}, nil
	}
	if is(err, problem.OutsideWindow) {
		return hopEnd{state: hopOutsideWindow}, nil
	}
	return hopEnd{state: state}, err
}
