package cli

import (
	"errors"
	"fmt"

	"github.com/eksflow/eksflow/workflows/api"
)

const (
	exitOK        = 0
	exitFailed    = 1
	exitBadInput  = 2
	exitRefused   = 3
	exitWaiting   = 4
	exitLocked    = 5
	exitAttention = 6
	exitDetached  = 130
)

const exitCodeHelp = `Exit codes:
  0    done, or nothing to do
  1    failed or cancelled
  2    bad input; nothing changed
  3    refused by a check or a guard; nothing changed
  4    waiting for approval or resume; the run stays open
  5    another run holds the cluster's lock
  6    done, but something needs attention
  130  detached by Ctrl-C; the run continues`

func exitCodeOf(outcome api.Outcome) int {
	switch outcome {
	case api.OutcomeDone, api.OutcomeUnchanged, api.OutcomePlanned:
		return exitOK
	case api.OutcomeBadInput:
		return exitBadInput
	case api.OutcomeRefused, api.OutcomePlanBlocked:
		return exitRefused
	case api.OutcomeLocked:
		return exitLocked
	case api.OutcomeNeedsAttention:
		return exitAttention
	default:
		return exitFailed
	}
}

// exitError is the exit code of a command that has already printed its result.
type exitError int

func (code exitError) Error() string { return fmt.Sprintf("exit status %d", int(code)) }

// outcomeError is an error of the command itself, with the outcome that sets its exit code. Any other error counts as
// bad input.
type outcomeError struct {
	outcome api.Outcome
	error
}

func failed(err error) error { return outcomeError{api.OutcomeFailed, err} }

// handleError prints a command's error and returns its exit code.
func (a *app) handleError(err error) int {
	if err == nil {
		return exitOK
	}
	if code, ok := errors.AsType[exitError](err); ok {
		return int(code)
	}
	outcome := api.OutcomeBadInput
	if withOutcome, ok := errors.AsType[outcomeError](err); ok {
		outcome = withOutcome.outcome
	}
	a.progress("Error: %v", err)
	if a.wantsJSON() {
		_ = a.printJSON(struct { // The exit code and stderr already report the failure.
			Outcome api.Outcome `json:"outcome"`
			Message string      `json:"message"`
		}{outcome, err.Error()})
	}
	return exitCodeOf(outcome)
}
