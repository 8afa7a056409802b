package run

import (
	"errors"

	"github.com/eksflow/eksflow/internal/problem"
)

// HopState is how a hop ended, if the run can continue.
type HopState int

const (
	HopDone HopState = iota + 1
	// HopLast is done, and the last hop.
	HopLast
	HopReplan
	HopBlocked
	HopPaused
	HopOutsideWindow
)

// hopEnd is a hop's final state, and its block if it is blocked.
type hopEnd struct {
	State   HopState
	Blocked *BlockedError
}

// HopEndError is the error that carries a state from a step up to the hop loop.
type HopEndError HopState

func (HopEndError) Error() string { return "the hop ended early" }

// HopEndOf returns the state in which a hop ended. If it returns an error, the run ends.
func HopEndOf(state HopState, err error) (hopEnd, error) {
	if blocked, ok := errors.AsType[*BlockedError](err); ok {
		return hopEnd{State: HopBlocked, Blocked: blocked}, nil
	}
	if early, ok := errors.AsType[HopEndError](err); ok {
		return hopEnd{State: HopState(early)}, nil
	}
	if HasKind(err, problem.OutsideWindow) {
		return hopEnd{State: HopOutsideWindow}, nil
	}
	return hopEnd{State: state}, err
}
