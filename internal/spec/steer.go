package spec

import (
	"encoding/json"
	"slices"

	"github.com/eksflow/eksflow/internal/strict"
)

// Approval is the optional argument of the approve update and signal.
type Approval struct {
	// PlanHash, if given, must be that of the plan that is waiting.
	PlanHash string `json:"planHash,omitempty"`
	// By is who the sender says they are. Nothing checks it.
	By string `json:"by,omitempty"`

	malformed strict.Problems
}

// UnmarshalJSON also takes a bare hash. It leaves mistakes for Validate, so
// that a misspelt field is answered and cannot pass for a blanket approval.
func (a *Approval) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &a.PlanHash) != nil {
		type fields Approval
		a.malformed = strict.JSON(data, (*fields)(a))
	}
	return nil
}

// Validate reports every mistake in the approval.
func (a Approval) Validate() error {
	ps := slices.Clone(a.malformed)
	optional(&ps, "planHash", a.PlanHash, planHash, aPlanHash)
	checkBy(&ps, a.By)
	return ps.Err()
}

func checkBy(ps *strict.Problems, by string) {
	if len(by) > 200 {
		ps.Add("by", "is longer than 200 bytes; shorten it")
	}
}

// Pause is the optional argument of the pause update and signal.
type Pause struct {
	By string `json:"by,omitempty"`
}

// UnmarshalJSON takes anything, since no mistake in the argument is a reason to go on.
func (p *Pause) UnmarshalJSON(data []byte) error {
	type fields Pause
	if strict.JSON(data, (*fields)(p)) != nil || len(p.By) > 200 {
		p.By = ""
	}
	return nil
}

// Resumption is the optional argument of the resume update and signal.
type Resumption struct {
	// ForceNodeGroups names groups to roll even if a PodDisruptionBudget refuses an eviction.
	ForceNodeGroups []string `json:"forceNodeGroups,omitempty"`
	// Skip skips the blocked step.
	Skip  bool     `json:"skip,omitempty"`
	Waive []string `json:"waive,omitempty"`
	By    string   `json:"by,omitempty"`

	malformed strict.Problems
}

// UnmarshalJSON leaves mistakes for Validate.
func (r *Resumption) UnmarshalJSON(data []byte) error {
	type fields Resumption
	r.malformed = strict.JSON(data, (*fields)(r))
	return nil
}

// Validate reports every mistake in the argument.
func (r Resumption) Validate() error {
	ps := slices.Clone(r.malformed)
	checkWaivers(&ps, r.Waive)
	checkBy(&ps, r.By)
	if len(r.ForceNodeGroups) > maxNodeGroups {
		ps.Add("forceNodeGroups", "has %d items; give at most %d", len(r.ForceNodeGroups), maxNodeGroups)
	}
	return ps.Err()
}

// Skip is the argument of a fleet's skip update and signal.
type Skip struct {
	// Cluster is NAME, REGION/NAME or ACCOUNT/REGION/NAME.
	Cluster string `json:"cluster"`
	By      string `json:"by,omitempty"`

	malformed strict.Problems
}

// UnmarshalJSON also takes a bare name. It leaves mistakes for Validate.
func (s *Skip) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &s.Cluster) != nil {
		type fields Skip
		s.malformed = strict.JSON(data, (*fields)(s))
	}
	return nil
}

// Validate reports every mistake in the argument.
func (s Skip) Validate() error {
	ps := slices.Clone(s.malformed)
	if s.Cluster == "" {
		ps.Add("cluster", "is missing; give NAME, REGION/NAME or ACCOUNT/REGION/NAME")
	}
	checkBy(&ps, s.By)
	return ps.Err()
}
