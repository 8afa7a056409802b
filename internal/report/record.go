// Package report makes a record of a run that outlives Temporal's retention,
// and renders it as JSON, Markdown or one HTML page.
package report

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/eksflow/eksflow/internal/strict"
	"github.com/eksflow/eksflow/workflows"
)

const (
	kind = "Report"
	// formatVersion rises when a field changes its meaning or goes. New fields leave it alone.
	formatVersion = 1
)

// Record is the JSON report, and all that the other formats are made from.
type Record struct {
	Kind          string    `json:"kind"`
	FormatVersion int       `json:"formatVersion"`
	GeneratedAt   time.Time `json:"generatedAt"`
	GeneratedBy   string    `json:"generatedBy"`
	Namespace     string    `json:"namespace"`
	// Identities says what the names in the record prove.
	Identities string `json:"identities"`
	Run

	// saved is the file that the record was loaded from, which may have fields that this release does not know.
	saved json.RawMessage
}

// Run is what is known of one run.
type Run struct {
	WorkflowID string    `json:"workflowId"`
	RunID      string    `json:"runId"`
	Type       string    `json:"type,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	ClosedAt   time.Time `json:"closedAt,omitzero"`
	workflows.Status
	// Gaps say what the record lacks, and why.
	Gaps     []string  `json:"gaps,omitempty"`
	Timeline []Entry   `json:"timeline,omitempty"`
	Requests []Request `json:"requests,omitempty"`
	// Clusters are the runs of a fleet's clusters.
	Clusters []Run `json:"clusters,omitempty"`

	// storedPlan is a closed run's plan as the run stored it.
	storedPlan json.RawMessage
}

// Entry is one step on the timeline. One that still runs ends when the record was made.
type Entry struct {
	Title string              `json:"title"`
	State workflows.StepState `json:"state"`
	Start time.Time           `json:"start"`
	End   time.Time           `json:"end"`
	// Waits are the parts of it that were not work.
	Waits      []Wait   `json:"waits,omitempty"`
	WaitingFor string   `json:"waitingFor,omitempty"`
	Error      string   `json:"error,omitempty"`
	UpdateIDs  []string `json:"updateIds,omitempty"`
}

// Wait is a stretch of waiting.
type Wait struct {
	For   Cause     `json:"for"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Cause is what time went to.
type Cause string

const (
	work       Cause = "work"
	forEKS     Cause = "eks"
	forCluster Cause = "cluster"
	forPerson  Cause = "person"
	forSoak    Cause = "soak"
	forWindow  Cause = "window"
	forLock    Cause = "lock"
)

// Request is something that a client asked of the run, as Temporal's history has it.
type Request struct {
	At time.Time `json:"at"`
	// Action is start, cancel, terminate, or the name of an update or a signal.
	Action string `json:"action"`
	Via    string `json:"via,omitempty"`
	// Identity is what the client called itself.
	Identity string `json:"identity,omitempty"`
	// Principal is whom the server authenticated, if it records that.
	Principal string `json:"principal,omitempty"`
}

const identities = `The sender chooses both the "by" name and the client identity, and nothing checks them. ` +
	"Only a principal is authenticated, and Temporal records one only if the server is set up to. " +
	"An update's sender has none here, since the worker writes that event. The report itself is not signed."

// JSON is the form that Load reads.
func JSON(record *Record) ([]byte, error) {
	var whole any = record.saved
	if record.saved == nil {
		whole = struct {
			*Record
			storedParts
		}{record, storedPartsOf(&record.Run)}
	}
	data, err := json.MarshalIndent(whole, "", "  ")
	return append(data, '\n'), err
}

// Load reads a saved record.
func Load(path string) (*Record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, fix)
	}
	return parse(path, data)
}

const fix = "give a file written by: eksflow report NAME --format json"

func parse(path string, data []byte) (*Record, error) {
	// Windows PowerShell redirects output as UTF-16.
	data, err := strict.Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	record := Record{saved: data}
	err = json.Unmarshal(data, &record)
	switch {
	case record.Kind == kind && record.FormatVersion > formatVersion:
		return nil, fmt.Errorf("%s has format version %d, and this eksflow reads %d; use a newer eksflow", path, record.FormatVersion, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is not a report (%w); %s", path, err, fix)
	case record.Kind != kind || record.FormatVersion < 1:
		return nil, fmt.Errorf("%s is not a report; %s", path, fix)
	}
	return &record, nil
}
