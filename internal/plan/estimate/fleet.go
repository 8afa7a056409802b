package estimate

import (
	"fmt"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// AddToFleet gives a fleet's plan an estimate, if it takes any time. clusters has the estimates of each stage's
// clusters that change, by the stage's name.
func AddToFleet(p *plan.Plan, clusters map[string][]time.Duration) {
	var total time.Duration
	var details []string
	for i, action := range p.Actions {
		rules, err := plan.RunFleetStage.IntentOf(action)
		if err != nil {
			continue
		}
		each := clusters[action.Target.Name]
		duration := elapsed(each, rules.MaxParallel) + time.Duration(rules.Soak)
		p.Actions[i].Estimate = api.ActionEstimate{Duration: encodable(duration), Share: encodable(duration)}
		total += duration

		line := fmt.Sprintf("Stage %s: %s", action.Target.Name, rounded(duration))
		if rules.Soak > 0 {
			line += ", with its soak"
		}
		if len(each) > 0 {
			line += fmt.Sprintf(", for %s of up to %s", text.Count(len(each), "cluster"), rounded(slices.Max(each)))
		}
		details = append(details, line+".")
	}
	if total == 0 {
		return
	}
	details = append(details, "A cluster's own dry run says what its figure rests on.")
	p.Estimate = &api.Estimate{Total: encodable(total), Details: details}
}
