package report

import (
	"cmp"
	"encoding/json"

	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"
)

// StoredPlan returns the raw plan in a run's close event, including fields that this release does not know. It returns
// nil for any other event.
func StoredPlan(data converter.DataConverter, event *history.HistoryEvent) json.RawMessage {
	result := cmp.Or(
		event.GetWorkflowExecutionCompletedEventAttributes().GetResult(),
		event.GetWorkflowExecutionCanceledEventAttributes().GetDetails(),
		event.GetWorkflowExecutionFailedEventAttributes().GetFailure().GetApplicationFailureInfo().GetDetails(),
	)
	return decode[struct{ Plan json.RawMessage }](data, result.GetPayloads(), 0).Plan
}

// jsonOverrides replace the fields of Run that have the same names in JSON.
type jsonOverrides struct {
	Plan     any       `json:"plan,omitempty"`
	Clusters []runJSON `json:"clusters,omitempty"`
}

// runJSON embeds the Run one level deeper than its overrides, so that encoding/json prefers the overrides.
type runJSON struct {
	nestedRun
	jsonOverrides
}

type nestedRun struct{ *Run }

func jsonOverridesOf(run *Run) (parts jsonOverrides) {
	if run.storedPlan != nil {
		parts.Plan = run.storedPlan
	} else if run.Plan != nil {
		parts.Plan = run.Plan
	}
	for i := range run.Clusters {
		parts.Clusters = append(parts.Clusters, runJSON{nestedRun{&run.Clusters[i]}, jsonOverridesOf(&run.Clusters[i])})
	}
	return parts
}
