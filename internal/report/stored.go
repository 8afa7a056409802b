package report

import (
	"cmp"
	"encoding/json"

	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"
)

// StoredPlan returns the plan in the event that closed a run, with the fields that only the run's own release knew.
// It is nil for any other event.
func StoredPlan(data converter.DataConverter, event *history.HistoryEvent) json.RawMessage {
	result := cmp.Or(
		event.GetWorkflowExecutionCompletedEventAttributes().GetResult(),
		event.GetWorkflowExecutionCanceledEventAttributes().GetDetails(),
		event.GetWorkflowExecutionFailedEventAttributes().GetFailure().GetApplicationFailureInfo().GetDetails(),
	)
	return decode[struct{ Plan json.RawMessage }](data, result.GetPayloads(), 0).Plan
}

// storedParts take the place of a Run's own fields of those names in JSON.
type storedParts struct {
	Plan     any         `json:"plan,omitempty"`
	Clusters []storedRun `json:"clusters,omitempty"`
}

// storedRun nests the Run one level deeper than its parts, so that theirs win.
type storedRun struct {
	nestedRun
	storedParts
}

type nestedRun struct{ *Run }

func storedPartsOf(run *Run) (parts storedParts) {
	if run.storedPlan != nil {
		parts.Plan = run.storedPlan
	} else if run.Plan != nil {
		parts.Plan = run.Plan
	}
	for i := range run.Clusters {
		parts.Clusters = append(parts.Clusters, storedRun{nestedRun{&run.Clusters[i]}, storedPartsOf(&run.Clusters[i])})
	}
	return parts
}
