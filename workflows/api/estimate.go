package api

// Estimate is how long a plan is likely to take, without any wait for approval, a lock or a maintenance window. None of
// it is in the plan's hash.
type Estimate struct {
	// Total is at most MaxDuration.
	Total Duration `json:"total"`
	// AfterHops has what follows each hop's last action: a gate, a soak, and nodes that replace themselves.
	AfterHops map[Version]Duration `json:"afterHops,omitempty"`
	// Details say how long the main parts take, and what each figure rests on.
	Details []string `json:"details,omitempty"`
}

// ActionEstimate is one action's part in an Estimate.
type ActionEstimate struct {
	// Duration is how long its step takes.
	Duration Duration `json:"duration"`
	// Share is what it adds to the total, with its health gate. That is less if it runs beside other actions.
	Share Duration `json:"share"`
}
