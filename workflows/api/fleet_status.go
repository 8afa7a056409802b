package api

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// StageStatus is the state of one stage of a fleet.
type StageStatus struct {
	Name     string          `json:"name"`
	Clusters []*FleetCluster `json:"clusters"`
	// Approved is set once a stage that asks for approval has it.
	Approved bool `json:"approved,omitempty"`
	// SoakUntil is set once the stage's soak has begun.
	SoakUntil time.Time `json:"soakUntil,omitzero"`
	Passed    bool      `json:"passed,omitempty"`
}

// ClusterState is the state of one cluster of a fleet.
type ClusterState string

// The states. Those of a successful upgrade come first, in order.
const (
	ClusterPending ClusterState = "pending"
	// ClusterPlanned has changes to make, and ClusterCurrent has none.
	ClusterPlanned   ClusterState = "planned"
	ClusterCurrent   ClusterState = "current"
	ClusterUpgrading ClusterState = "upgrading"
	ClusterUpgraded  ClusterState = "upgraded"
	// ClusterHealthy has passed its stage's health check.
	ClusterHealthy ClusterState = "healthy"

	// ClusterBlocked has a plan with blockers, or could not be planned.
	ClusterBlocked ClusterState = "blocked"
	ClusterFailed  ClusterState = "failed"
	ClusterStopped ClusterState = "stopped"
	ClusterSkipped ClusterState = "skipped"
)

// FleetCluster is one row of a fleet's table.
type FleetCluster struct {
	Name    string       `json:"name"`
	Region  string       `json:"region"`
	Account string       `json:"account,omitempty"`
	State   ClusterState `json:"state"`
	// From is its version when the fleet was planned, and To is its target.
	From     Version `json:"from,omitempty"`
	To       Version `json:"to,omitempty"`
	Changes  int     `json:"changes,omitempty"`
	PlanHash string  `json:"planHash,omitempty"`
	// Estimate is the total of its plan's estimate.
	Estimate Duration `json:"estimate,omitempty"`
	// Detail is the beginning of the message of its last run.
	Detail string `json:"detail,omitempty"`
	// WaitingFor is what its running step waits for. Only eksflow status fills it in, from the cluster's own run.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Blocked is set if it was skipped because its plan was blocked.
	Blocked bool `json:"blocked,omitempty"`
	// Attention is set if its upgrade ended as OutcomeNeedsAttention, or left NodePools held.
	Attention bool `json:"attention,omitempty"`
	// Soaked is how long it has stayed healthy on the version, in this run or an earlier one.
	Soaked Duration `json:"soaked,omitempty"`
	// WorkflowID and RunID identify its upgrade or, until that starts, its dry run.
	WorkflowID string    `json:"workflowId,omitempty"`
	RunID      string    `json:"runId,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	EndedAt    time.Time `json:"endedAt,omitzero"`
	// CheckID is the workflow ID of its health check, while that runs.
	CheckID string `json:"checkId,omitempty"`
}

// Summary counts the stage's clusters by state.
func (s *StageStatus) Summary() string {
	counts := map[string]int{}
	for _, row := range s.Clusters {
		counts[string(row.State)]++
	}
	var parts []string
	//workflowcheck:ignore The keys are sorted.
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, strconv.Itoa(counts[state])+" "+state)
	}
	return strings.Join(parts, ", ")
}

// Label returns ACCOUNT/REGION/NAME, or REGION/NAME while the account is unknown.
func (c *FleetCluster) Label() string {
	if c.Account == "" {
		return c.Region + "/" + c.Name
	}
	return c.Account + "/" + c.Region + "/" + c.Name
}
