// Package problem names the ways in which a run can end badly, so that every
// layer from a planner to an exit code agrees on them.
package problem

import "fmt"

// Kind is also the type of the Temporal failure.
type Kind string

// None of these is retried.
const (
	// BadInput is a request that cannot work as written.
	BadInput Kind = "BadInput"
	// Refused is a sound request that a check or a guard stopped.
	Refused Kind = "Refused"
	// Locked means that another run holds the cluster.
	Locked Kind = "ClusterLocked"
	// Rejected is a call that AWS or Kubernetes turned down as invalid.
	Rejected Kind = "Rejected"
	// Denied is a call that the worker's identity may not make.
	Denied Kind = "AccessDenied"
	// TimedOut is a wait that reached its bound.
	TimedOut Kind = "TimedOut"
	// OutsideWindow is a step that did not start, and waits for the next maintenance window.
	OutsideWindow Kind = "OutsideWindow"
	// Stopped is a run that its fleet ended at a safe point.
	Stopped Kind = "Stopped"
	// Failed is anything else that trying again will not mend.
	Failed Kind = "Failed"
)

// Error is a permanent error. Its message gives the cause and the next step.
type Error struct {
	Kind    Kind
	Message string
}

func (e *Error) Error() string { return e.Message }

// New formats a permanent error.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// NotYet says that nothing is wrong, but what is awaited has not happened.
type NotYet struct {
	// Awaited completes the sentence "Waiting for ...".
	Awaited string
	// Counted, if set, names what Left counts. Only a lower count is then progress, however Awaited changes.
	Counted string
	Left    int
}

func (e *NotYet) Error() string { return "waiting for " + e.Awaited }

// Await formats a NotYet.
func Await(format string, args ...any) error {
	return &NotYet{Awaited: fmt.Sprintf(format, args...)}
}

// AwaitFewer formats a NotYet whose progress is measured by how much of something is left.
func AwaitFewer(counted string, left int, format string, args ...any) error {
	return &NotYet{Awaited: fmt.Sprintf(format, args...), Counted: counted, Left: left}
}
