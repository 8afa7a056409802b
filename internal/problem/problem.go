// Package problem defines the kinds of failure, so that every layer from the planner to the exit code agrees on them.
package problem

import "fmt"

// Kind classifies a permanent error. It is also the type of the Temporal failure.
type Kind string

// The kinds of permanent error. None is retried.
const (
	// BadInput is a request that cannot work as written.
	BadInput Kind = "BadInput"
	// Refused is a valid request that a check or a guard stopped.
	Refused Kind = "Refused"
	// Locked means that another run holds the cluster's lock.
	Locked Kind = "ClusterLocked"
	// Rejected is a call that AWS or Kubernetes rejected as invalid.
	Rejected Kind = "Rejected"
	// Denied is a call that the worker's identity may not make.
	Denied Kind = "AccessDenied"
	// TimedOut is a wait that reached its timeout.
	TimedOut Kind = "TimedOut"
	// OutsideWindow is a step that did not start, and waits for the next maintenance window.
	OutsideWindow Kind = "OutsideWindow"
	// Stopped is a run that its fleet ended at a safe point.
	Stopped Kind = "Stopped"
	// Failed is any other error that a retry will not fix.
	Failed Kind = "Failed"
)

// Error is a permanent error. Its message gives the cause and the next step.
type Error struct {
	Kind    Kind
	Message string
}

func (e *Error) Error() string { return e.Message }

// New returns an *Error with a formatted message.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// NotYet is the error that a poll returns when nothing is wrong, but its condition is not met yet.
type NotYet struct {
	// Awaited completes the sentence "Waiting for ...".
	Awaited string
	// Counted, if set, names what Left counts. Only a lower count is then progress, even if Awaited changes.
	Counted string
	Left    int
}

func (e *NotYet) Error() string { return "waiting for " + e.Awaited }

// Await returns a *NotYet with a formatted description of what is awaited.
func Await(format string, args ...any) error {
	return &NotYet{Awaited: fmt.Sprintf(format, args...)}
}

// AwaitFewer returns a *NotYet whose progress is measured by a count that must go down.
func AwaitFewer(counted string, left int, format string, args ...any) error {
	return &NotYet{Awaited: fmt.Sprintf(format, args...), Counted: counted, Left: left}
}
