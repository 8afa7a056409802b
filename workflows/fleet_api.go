package workflows

import (
	"strconv"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/spec"
)

// StageStatus is where one stage of a fleet stands.
type StageStatus struct {
	Name     string          `json:"name"`
	Clusters []*FleetCluster `json:"clusters"`
	// Approved is set once a stage that asks for approval has it.
	Approved bool `json:"approved,omitempty"`
	// SoakUntil is set once the stage's soak has begun.
	SoakUntil time.Time `json:"soakUntil,omitzero"`
	Passed    bool      `json:"passed,omitempty"`
}

// ClusterState is where one cluster of a fleet stands.
type ClusterState string

// The states, with those of a cluster that goes well first and in order.
const (
	ClusterPending ClusterState = "pending"
	// ClusterPlanned has changes to make, and ClusterCurrent has none.
	ClusterPlanned   ClusterState = "planned"
	ClusterCurrent   ClusterState = "current"
	ClusterUpgrading ClusterState = "upgrading"
	ClusterUpgraded  ClusterState = "upgraded"
	// ClusterHealthy has passed its stage's health check.
	ClusterHealthy ClusterState = "healthy"

	// ClusterBlocked has a plan that cannot run, or none.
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
	// From is its version when the fleet was planned.
	From     Version `json:"from,omitempty"`
	Changes  int     `json:"changes,omitempty"`
	PlanHash string  `json:"planHash,omitempty"`
	// Detail is the start of what its last run had to say.
	Detail string `json:"detail,omitempty"`
	// Attention is set if its upgrade left something that needs it.
	Attention bool `json:"attention,omitempty"`
	// Soaked is how long it has been proven on the version, by this run or an earlier one.
	Soaked Duration `json:"soaked,omitempty"`
	// WorkflowID and RunID are those of its upgrade, or until then of its dry run.
	WorkflowID string    `json:"workflowId,omitempty"`
	RunID      string    `json:"runId,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	EndedAt    time.Time `json:"endedAt,omitzero"`
}

// Summary counts the stage's clusters by state.
func (s *StageStatus) Summary() string {
	counts := map[string]int{}
	for _, row := range s.Clusters {
		counts[string(row.State)]++
	}
	var parts []string
	for _, state := range spec.SortedKeys(counts) {
		parts = append(parts, strconv.Itoa(counts[state])+" "+state)
	}
	return strings.Join(parts, ", ")
}

func (c *FleetCluster) label() string {
	if c.Account == "" {
		return c.Region + "/" + c.Name
	}
	return c.Account + "/" + c.Region + "/" + c.Name
}
