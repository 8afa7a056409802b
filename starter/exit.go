package main

import (
	"errors"
	"fmt"

	"github.com/eksflow/eksflow/workflows"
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
  4    waiting for a person; the run stays open
  5    another run holds the cluster
  6    done, but something needs attention
  130  detached by Ctrl-C; the run goes on`

func exitCodeOf(outcome workflows.Outcome) int {
	switch outcome {
	case workflows.Done, workflows.Unchanged, workflows.Planned:
		return exitOK
	case workflows.BadInput:
		return exitBadInput
	case workflows.Refused, workflows.PlanBlocked:
		return exitRefused
	case workflows.Locked:
		return exitLocked
	case workflows.NeedsAttention:
		return exitAttention
	}
	return exitFailed
}

// reported is the exit code of a command that has said all there is to say.
type reported int

func (code reported) Error() string { return fmt.Sprintf("exit status %d", int(code)) }

// outcomeError is a failure of the starter itself. Any other error is bad input.
type outcomeError struct {
	outcome workflows.Outcome
	error
}

func failed(err error) error { return outcomeError{workflows.Failed, err} }

// exit reports a command's error and returns its exit code.
func (a *app) exit(err error) int {
	if err == nil {
		return exitOK
	}
	if code, ok := errors.AsType[reported](err); ok {
		return int(code)
	}
	outcome := workflows.BadInput
	if own, ok := errors.AsType[outcomeError](err); ok {
		outcome = own.outcome
	}
	a.say("Error: %v", err)
	if a.wantsJSON() {
		_ = a.printJSON(struct { // The exit code and stderr already tell of a failure.
			Outcome workflows.Outcome `json:"outcome"`
			Message string            `json:"message"`
		}{outcome, err.Error()})
	}
	return exitCodeOf(outcome)
}
