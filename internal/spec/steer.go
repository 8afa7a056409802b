package spec

import "github.com/eksflow/eksflow/internal/strict"

// Approval is the optional argument of the approve update and signal.
type Approval struct {
	// PlanHash, if given, must be that of the plan that is waiting.
	PlanHash string `json:"planHash,omitempty"`
	// By is who the sender says they are. Nothing checks it.
	By string `json:"by,omitempty"`
}

func checkApprovalInput(ps *strict.Problems, a Approval) {
	optional(ps, "planHash", a.PlanHash, planHash, aPlanHash)
	checkBy(ps, a.By)
}

// MaxBy is the longest name that the sender of an update may give.
const MaxBy = 200

func checkBy(ps *strict.Problems, by string) {
	if len(by) > MaxBy {
		ps.Add("by", "is longer than %d bytes; shorten it", MaxBy)
	}
}

// Pause is the optional argument of the pause update and signal.
type Pause struct {
	By string `json:"by,omitempty"`
}

// Resumption is the optional argument of the resume update and signal.
type Resumption struct {
	// ForceNodeGroups names groups to roll even if a PodDisruptionBudget refuses an eviction.
	ForceNodeGroups []string `json:"forceNodeGroups,omitempty"`
	// Skip skips the blocked step.
	Skip  bool     `json:"skip,omitempty"`
	Waive []string `json:"waive,omitempty"`
	By    string   `json:"by,omitempty"`
}

func checkResumeInput(ps *strict.Problems, r Resumption) {
	checkWaivers(ps, r.Waive)
	checkBy(ps, r.By)
	if len(r.ForceNodeGroups) > maxNodeGroups {
		ps.Add("forceNodeGroups", "has %d items; give at most %d", len(r.ForceNodeGroups), maxNodeGroups)
	}
}

// Skip is the argument of a fleet's skip update and signal.
type Skip struct {
	// Cluster is NAME, REGION/NAME or ACCOUNT/REGION/NAME.
	Cluster string `json:"cluster"`
	By      string `json:"by,omitempty"`
}

func checkSkipInput(ps *strict.Problems, s Skip) {
	if s.Cluster == "" {
		ps.Add("cluster", "is missing; give NAME, REGION/NAME or ACCOUNT/REGION/NAME")
	}
	checkBy(ps, s.By)
}
