package api

import (
	"cmp"
	"time"
)

// Phase is the state of a run.
type Phase string

// The phases.
const (
	// PhasePlanning lasts until the run has its first plan.
	PhasePlanning Phase = "planning"
	// PhaseAwaitingApproval waits for the approve update.
	PhaseAwaitingApproval Phase = "awaitingApproval"
	// PhaseQueued waits for another run to release the cluster's lock.
	PhaseQueued Phase = "queued"
	// PhaseRunning carries out the plan.
	PhaseRunning Phase = "running"
	// PhaseBlocked follows a failure that an operator can resolve. The run keeps its lock, and waits for a resume or a
	// cancel.
	PhaseBlocked Phase = "blocked"
	// PhasePaused follows a pause. The run keeps its lock, and waits for a resume or a cancel.
	PhasePaused Phase = "paused"
	// PhaseFinished means that the outcome is set.
	PhaseFinished Phase = "finished"
)

// Status is the answer to the status query: the phase, and the Result so far.
type Status struct {
	Phase Phase `json:"phase"`
	// PauseRequested is set from a pause until its resume.
	PauseRequested bool `json:"pauseRequested,omitempty"`
	// LastNotification is the ID of the run's latest notification, if it has sent one.
	LastNotification string `json:"lastNotification,omitempty"`
	// ExpectedEnd is when the plan's estimate has the run end. It is set only while the run is working.
	ExpectedEnd time.Time `json:"expectedEnd,omitzero"`
	Result
}

// StepState is the state of a step.
type StepState string

// The states of a step.
const (
	StepPending StepState = "pending"
	StepRunning StepState = "running"
	StepDone    StepState = "done"
	StepFailed  StepState = "failed"
	// StepStopped is a step that a cancel or a pause ended.
	StepStopped StepState = "stopped"
)

// Step is one step of a run, as the status shows it.
type Step struct {
	// Action is the ID of the plan's action that the step carries out, if any.
	Action    string    `json:"action,omitempty"`
	Title     string    `json:"title"`
	State     StepState `json:"state"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// WaitingFor is what the step has waited for since WaitingSince. It gives up at Deadline.
	WaitingFor   string    `json:"waitingFor,omitempty"`
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	Deadline     time.Time `json:"deadline,omitzero"`
	// LastError is the last error that was retried, or the one that ended the step.
	LastError string   `json:"lastError,omitempty"`
	UpdateIDs []string `json:"updateIds,omitempty"`
}

// Key identifies a step: by its action, or by its title if it has none.
func (s *Step) Key() string { return cmp.Or(s.Action, s.Title) }
