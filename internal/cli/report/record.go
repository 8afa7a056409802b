// Package report makes a record of a run that outlives Temporal's retention,
// and renders it as JSON, Markdown or one HTML page.
package report

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	reportKind = "Report"
	// formatVersion is raised when a field is removed or changes its meaning, but not for a new field.
	formatVersion = 1
)

// Record is the JSON report. The other formats are rendered from it.
type Record struct {
	Kind          string    `json:"kind"`
	FormatVersion int       `json:"formatVersion"`
	GeneratedAt   time.Time `json:"generatedAt"`
	GeneratedBy   string    `json:"generatedBy"`
	Namespace     string    `json:"namespace"`
	// Identities explains which of the names in the record are authenticated.
	Identities string `json:"identities"`
	Run

	// saved is the file that the record was loaded from, which may have fields that this release does not know.
	saved json.RawMessage
}

// Run is the record of one run.
type Run struct {
	WorkflowID string    `json:"workflowId"`
	RunID      string    `json:"runId"`
	Type       string    `json:"type,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	ClosedAt   time.Time `json:"closedAt,omitzero"`
	api.Status
	// Gaps say what the record lacks, and why.
	Gaps     []string  `json:"gaps,omitempty"`
	Timeline []Entry   `json:"timeline,omitempty"`
	Requests []Request `json:"requests,omitempty"`
	// Clusters are the runs of a fleet's clusters.
	Clusters []Run `json:"clusters,omitempty"`

	// storedPlan is the raw plan in a closed run's result.
	storedPlan json.RawMessage
}

// Entry is one step on the timeline. A step that is still running ends at the time of the record.
type Entry struct {
	Title string        `json:"title"`
	State api.StepState `json:"state"`
	Start time.Time     `json:"start"`
	End   time.Time     `json:"end"`
	// Waits are the periods that the step spent waiting.
	Waits      []Wait   `json:"waits,omitempty"`
	WaitingFor string   `json:"waitingFor,omitempty"`
	Error      string   `json:"error,omitempty"`
	UpdateIDs  []string `json:"updateIds,omitempty"`
}

// Wait is a period of waiting.
type Wait struct {
	For   Category  `json:"for"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Category is what a period of a run was spent on.
type Category string

const (
	categoryWork    Category = "work"
	categoryEKS     Category = "eks"
	categoryCluster Category = "cluster"
	categoryPerson  Category = "person"
	categorySoak    Category = "soak"
	categoryWindow  Category = "window"
	categoryLock    Category = "lock"
)

// Request is a client's request to the run, from Temporal's history.
type Request struct {
	At time.Time `json:"at"`
	// Action is start, cancel, terminate, or the name of an update or a signal.
	Action string `json:"action"`
	Via    string `json:"via,omitempty"`
	// Identity is the name that the client gave for itself.
	Identity string `json:"identity,omitempty"`
	// Principal is the caller that the server authenticated, if it records that.
	Principal string `json:"principal,omitempty"`
}

const identitiesNote = `The sender chooses both the "by" name and the client identity, and nothing checks them. ` +
	"Only a principal is authenticated, and Temporal records one only if the server is set up to. " +
	"An update's sender has none here, since the worker writes that event. The report itself is not signed."

// JSON renders a record in the form that Load reads.
func JSON(record *Record) ([]byte, error) {
	var value any = record.saved
	if record.saved == nil {
		value = struct {
			*Record
			jsonOverrides
		}{record, jsonOverridesOf(&record.Run)}
	}
	data, err := json.MarshalIndent(value, "", "  ")
	return append(data, '\n'), err
}

// Load reads a saved record.
func Load(path string) (*Record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, loadFix)
	}
	return parse(path, data)
}

const loadFix = "give a file written by: eksflow report NAME --format json"

func parse(path string, data []byte) (*Record, error) {
	// Windows PowerShell redirects output as UTF-16.
	data, err := strict.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	record := Record{saved: data}
	err = json.Unmarshal(data, &record)
	switch {
	case record.Kind == reportKind && record.FormatVersion > formatVersion:
		return nil, fmt.Errorf("%s has format version %d, and this eksflow reads %d; use a newer eksflow", path,
			record.FormatVersion, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is not a report (%w); %s", path, err, loadFix)
	case record.Kind != reportKind || record.FormatVersion < 1:
		return nil, fmt.Errorf("%s is not a report; %s", path, loadFix)
	}
	return &record, nil
}
