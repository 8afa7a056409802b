package api

import (
	"errors"
	"time"
)

// Outcome is how a run ended.
type Outcome string

// A run completes with one of these.
const (
	// OutcomeDone means that the run made its changes, and verified them.
	OutcomeDone Outcome = "done"
	// OutcomeUnchanged means that there was nothing to do.
	OutcomeUnchanged Outcome = "unchanged"
	// OutcomePlanned ends a dry run whose plan could run.
	OutcomePlanned Outcome = "planned"
	// OutcomePlanBlocked ends a dry run whose plan has blockers.
	OutcomePlanBlocked Outcome = "blocked"
	// OutcomeNeedsAttention means done, except for what Result.Attention lists.
	OutcomeNeedsAttention Outcome = "needsAttention"
)

// A run that fails or is cancelled has one of these, and its Result is in the failure's details.
const (
	// OutcomeBadInput means that the request cannot work as written. Nothing was changed.
	OutcomeBadInput Outcome = "badInput"
	// OutcomeRefused means that a blocker, a guard or a missing approval stopped the run. Nothing was changed.
	OutcomeRefused Outcome = "refused"
	// OutcomeLocked means that another run holds the cluster. Nothing was changed.
	OutcomeLocked Outcome = "locked"
	// OutcomeFailed is any other failure. The message says whether anything was changed.
	OutcomeFailed Outcome = "failed"
	// OutcomeCancelled means that the workflow was cancelled.
	OutcomeCancelled Outcome = "cancelled"
	// OutcomeStopped means that the run's fleet ended it at a safe point.
	OutcomeStopped Outcome = "stopped"
)

// Result is what every workflow returns.
type Result struct {
	// Goal describes the request in one line.
	Goal    string  `json:"goal,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	// HasChanges says whether the plan changes anything.
	HasChanges bool       `json:"hasChanges"`
	Message    string     `json:"message,omitempty"`
	Cluster    ClusterRef `json:"cluster"`
	PlanHash   string     `json:"planHash,omitempty"`
	Attention  []string   `json:"attention,omitempty"`
	// HeldNodePools are the NodePools whose drift eksflow holds, as last read.
	HeldNodePools []string `json:"heldNodePools,omitempty"`
	// Kept lists what a prune left in place on purpose.
	Kept []string `json:"kept,omitempty"`
	// Survivors are what is left in AWS after a teardown.
	Survivors []Survivor `json:"survivors,omitempty"`
	// Skipped lists what a teardown did not attempt, or the steps that an operator skipped.
	Skipped []string `json:"skipped,omitempty"`
	// Versions are the versions that the run changed, to copy into Terraform or similar files.
	Versions []VersionPin `json:"versions,omitempty"`
	// Blocked is the step at which the run is blocked, or was when it ended.
	Blocked       *BlockedStep   `json:"blocked,omitempty"`
	Waivers       []Waiver       `json:"waivers,omitempty"`
	Interventions []Intervention `json:"interventions,omitempty"`
	// StillRunning lists the operations that continue in AWS after the run has stopped.
	StillRunning []Operation `json:"stillRunning,omitempty"`
	// Holder is the run that holds the cluster's lock, if another one does.
	Holder   *LockHolder     `json:"holder,omitempty"`
	Approved *ApprovalRecord `json:"approved,omitempty"`
	Steps    []*Step         `json:"steps,omitempty"`
	Plan     *Plan           `json:"plan,omitempty"`
	// Expiry is set by an apply to a cluster that has a ttl.
	Expiry *Expiry `json:"expiry,omitempty"`
	// Soaked is how long a fleet's cluster has stayed healthy on the version.
	Soaked Duration `json:"soaked,omitempty"`
	// Rollout is the cluster's record of the last rollout. Only a fleet's dry run of a cluster reads it.
	Rollout *RolloutProgress `json:"rollout,omitempty"`
	// Stages is set for a fleet.
	Stages []*StageStatus `json:"stages,omitempty"`
	// Spec is the cluster file that an import produced.
	Spec *Cluster `json:"spec,omitempty"`
	// Inventory is what ListClusters found.
	Inventory *ClusterList `json:"inventory,omitempty"`
	// Live is what ReadVersions found.
	Live *LiveVersions `json:"live,omitempty"`
}

// ApprovalRecord records how a plan was approved. It is also the reply to the approve update.
type ApprovalRecord struct {
	// Via is autoApprove, planHash, update or signal.
	Via string    `json:"via"`
	By  string    `json:"by,omitempty"`
	At  time.Time `json:"at"`
}

// BlockedStep describes a step that blocks the run until an operator resumes it.
type BlockedStep struct {
	Step      string    `json:"step"`
	Cause     string    `json:"cause"`
	Findings  []Finding `json:"findings,omitempty"`
	Skippable bool      `json:"skippable,omitempty"`
	// ForceNodeGroups names the node groups that a resume could force.
	ForceNodeGroups []string `json:"forceNodeGroups,omitempty"`
}

// Waiver records a finding that was waived.
type Waiver struct {
	Waiver  string `json:"waiver"`
	Message string `json:"message"`
	// Via is request, update or signal.
	Via string    `json:"via"`
	By  string    `json:"by,omitempty"`
	At  time.Time `json:"at"`
}

// Intervention records an approve, a pause, a resume or a skip.
type Intervention struct {
	Action string    `json:"action"`
	Via    string    `json:"via"`
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at"`

	PlanHash        string   `json:"planHash,omitempty"`
	Cluster         string   `json:"cluster,omitempty"`
	ForceNodeGroups []string `json:"forceNodeGroups,omitempty"`
	Skip            bool     `json:"skip,omitempty"`
	Waive           []string `json:"waive,omitempty"`
}

// ResultFromError returns the Result in the error of a run that failed or was cancelled.
func ResultFromError(err error) (result Result, found bool) {
	if failure, ok := errors.AsType[detailedError](err); ok && failure.HasDetails() {
		found = failure.Details(&result) == nil
	}
	return result, found
}

// detailedError is the SDK's ApplicationError or CanceledError. Naming those would make this package import the SDK.
type detailedError interface {
	error
	HasDetails() bool
	Details(...any) error
}

// LockHolder is the run that holds a cluster's lock.
type LockHolder struct {
	WorkflowID string `json:"workflowId"`
	RunID      string `json:"runId,omitempty"`
	Type       string `json:"type,omitempty"`
}
