package api

// Approval is the optional argument of the approve update and signal.
type Approval struct {
	// PlanHash, if given, must be that of the plan that is waiting.
	PlanHash string `json:"planHash,omitempty"`
	// By is who the sender says they are. Nothing checks it.
	By string `json:"by,omitempty"`
}

// Pause is the optional argument of the pause update and signal.
type Pause struct {
	By string `json:"by,omitempty"`
}

// Resume is the optional argument of the resume update and signal.
type Resume struct {
	// ForceNodeGroups names groups to roll even if a PodDisruptionBudget refuses an eviction.
	ForceNodeGroups []string `json:"forceNodeGroups,omitempty"`
	// Skip skips the blocked step.
	Skip  bool     `json:"skip,omitempty"`
	Waive []string `json:"waive,omitempty"`
	By    string   `json:"by,omitempty"`
}

// Skip is the argument of a fleet's skip update and signal.
type Skip struct {
	// Cluster is NAME, REGION/NAME or ACCOUNT/REGION/NAME.
	Cluster string `json:"cluster"`
	By      string `json:"by,omitempty"`
}

// Ack is the empty reply to the pause, resume and skip updates.
type Ack struct{}
