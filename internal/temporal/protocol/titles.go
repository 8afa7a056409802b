package protocol

import "strings"

// PlanStep is the title of the step that makes a run's first plan.
const PlanStep = "Plan"

// IsResumeWait reports whether a step with this title is one in which the run was blocked or paused. The titles were
// "Blocked" and "Paused" up to v0.2.0.
func IsResumeWait(title string) bool {
	return strings.HasPrefix(title, "Wait for resume") || title == "Blocked" || title == "Paused"
}
