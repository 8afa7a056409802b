package protocol

import (
	"cmp"

	"github.com/eksflow/eksflow/workflows/api"
)

// ProgressSignal is the signal that carries a step's progress to the workflow, for its status query.
const ProgressSignal = "progress report"

// Progress is the progress of a running step. Every heartbeat carries the latest.
type Progress struct {
	Step       string `json:"step"`
	Action     string `json:"action,omitempty"`
	WaitingFor string `json:"waitingFor,omitempty"`
	LastError  string `json:"lastError,omitempty"`
}

// ApplyProgress copies an activity's progress note to its step, if that is still running.
func ApplyProgress(s *api.Status, note Progress) {
	for _, step := range s.Steps {
		if step.State == api.StepRunning && step.Key() == cmp.Or(note.Action, note.Step) {
			step.WaitingFor = cmp.Or(note.WaitingFor, step.WaitingFor)
			step.LastError = cmp.Or(note.LastError, step.LastError)
		}
	}
}
