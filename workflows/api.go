// Package workflows holds eksflow's runbooks, and the types by which callers
// start, follow and steer them.
package workflows

import (
	"time"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// The default task queue, the workflow types, and the names of queries, updates and signals.
const (
	DefaultTaskQueue = "eksflow"

	UpgradeClusterType  = "UpgradeCluster"
	ApplyClusterType    = "ApplyCluster"
	TeardownClusterType = "TeardownCluster"
	RollbackClusterType = "RollbackCluster"
	UpgradeFleetType    = "UpgradeFleet"
	// CheckClusterType is the health check that a fleet runs on one cluster.
	CheckClusterType  = "CheckCluster"
	ImportClusterType = "ImportCluster"

	// StatusQuery returns a Status.
	StatusQuery = "status"
	// These are both updates and signals. Their optional arguments are an Approval, a Pause and a Resumption.
	ApproveName = "approve"
	PauseName   = "pause"
	ResumeName  = "resume"
	// SkipName leaves one cluster out of a fleet's run. Its argument is a Skip.
	SkipName = "skip"
)

// The keys of a run's memo.
const (
	MemoName    = "name"
	MemoRegion  = "region"
	MemoAccount = "account"
	MemoDryRun  = "dryRun"
	// MemoState is the Phase of an open run and the Outcome of a finished one.
	MemoState = "state"
	// MemoFormat is the HistoryFormat of the worker that began the run.
	MemoFormat = "format"
	// MemoRestartOf is the ID of the run that `eksflow restart` replaced with this one.
	MemoRestartOf = "restartOf"
)

// HistoryFormat is raised whenever workflows change so that earlier histories no longer replay.
const HistoryFormat = 3

// Register adds every workflow to a worker or a replayer.
func Register(registry interface{ RegisterWorkflow(any) }) {
	registry.RegisterWorkflow(UpgradeCluster)
	registry.RegisterWorkflow(ApplyCluster)
	registry.RegisterWorkflow(TeardownCluster)
	registry.RegisterWorkflow(RollbackCluster)
	registry.RegisterWorkflow(UpgradeFleet)
	registry.RegisterWorkflow(CheckCluster)
	registry.RegisterWorkflow(ImportCluster)
	registry.RegisterWorkflow(ClusterLock)
}

// UpgradeInput is the argument of UpgradeCluster.
type UpgradeInput = spec.Upgrade

// ApplyInput is the argument of ApplyCluster.
type ApplyInput = spec.Apply

// TeardownInput is the argument of TeardownCluster.
type TeardownInput = spec.Teardown

// RollbackInput is the argument of RollbackCluster.
type RollbackInput = spec.Rollback

// FleetInput is the argument of UpgradeFleet.
type FleetInput = spec.FleetUpgrade

// CheckInput is the argument of CheckCluster.
type CheckInput = spec.Check

// ImportInput is the argument of ImportCluster.
type ImportInput = spec.Import

// The parts of requests and results, for Go callers.
type (
	UpgradeOptions  = spec.UpgradeOptions
	AddonChoice     = spec.AddonChoice
	NodeGroupChoice = spec.NodeGroupChoice
	ClusterSpec     = spec.Cluster
	ClusterRef      = spec.ClusterRef
	AssumeRole      = spec.AssumeRole
	RunOptions      = spec.RunOptions
	Timeouts        = spec.Timeouts
	Duration        = spec.Duration
	Version         = spec.Version
	Approval        = spec.Approval
	Fleet           = spec.Fleet
	Stage           = spec.Stage
	Member          = spec.Member
	Window          = spec.Window
	Skip            = spec.Skip
	Pause           = spec.Pause
	Resumption      = spec.Resumption
	Manner          = spec.Manner
	HealthCheck     = spec.HealthCheck
	Plan            = plan.Summary
	Finding         = plan.Finding
	Action          = plan.Action
	Pin             = plan.Pin
	Survivor        = plan.Survivor
	TeardownOptions = spec.TeardownOptions
	Operation       = plan.Operation
	Holder          = activities.Holder
)

// Outcome is how a run ended.
type Outcome string

// A run completes with one of these.
const (
	Done      Outcome = "done"
	Unchanged Outcome = "unchanged"
	// Planned and PlanBlocked end a dry run.
	Planned     Outcome = "planned"
	PlanBlocked Outcome = "blocked"
	// NeedsAttention means done, except for what Result.Attention lists.
	NeedsAttention Outcome = "needsAttention"
)

// A run that fails or is cancelled has one of these, and its Result is in the failure's details. BadInput, Refused and
// Locked mean that nothing was changed.
const (
	BadInput  Outcome = "badInput"
	Refused   Outcome = "refused"
	Locked    Outcome = "locked"
	Failed    Outcome = "failed"
	Cancelled Outcome = "cancelled"
	// Stopped is a run that its fleet ended at a safe point.
	Stopped Outcome = "stopped"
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
	// Kept lists what a prune left in place on purpose.
	Kept []string `json:"kept,omitempty"`
	// Survivors are what is left in AWS after a teardown.
	Survivors []Survivor `json:"survivors,omitempty"`
	// Skipped lists what a teardown did not attempt, or the steps that an operator skipped.
	Skipped []string `json:"skipped,omitempty"`
	// Versions are the versions that the run changed, to copy into Terraform or similar files.
	Versions []Pin `json:"versions,omitempty"`
	// Blocked is the step at which the run is blocked, or was when it ended.
	Blocked       *Obstacle      `json:"blocked,omitempty"`
	Waivers       []Waiver       `json:"waivers,omitempty"`
	Interventions []Intervention `json:"interventions,omitempty"`
	// StillRunning lists the operations that continue in AWS after the run has stopped.
	StillRunning []Operation `json:"stillRunning,omitempty"`
	// Holder is the run that holds the cluster's lock, if another one does.
	Holder   *Holder   `json:"holder,omitempty"`
	Approved *Approved `json:"approved,omitempty"`
	Steps    []*Step   `json:"steps,omitempty"`
	Plan     *Plan     `json:"plan,omitempty"`
	// Soaked is how long a fleet's cluster has stayed healthy on the version.
	Soaked Duration `json:"soaked,omitempty"`
	// Stages is set for a fleet.
	Stages []*StageStatus `json:"stages,omitempty"`
	// Spec is the cluster file that an import produced.
	Spec *ClusterSpec `json:"spec,omitempty"`
}

// Approved records how a plan was approved.
type Approved struct {
	// Via is autoApprove, planHash, update or signal.
	Via string    `json:"via"`
	By  string    `json:"by,omitempty"`
	At  time.Time `json:"at"`
}

// Obstacle describes a step that blocks the run until an operator resumes it.
type Obstacle struct {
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

// Phase is the state of a run.
type Phase string

// The phases.
const (
	Planning         Phase = "planning"
	AwaitingApproval Phase = "awaitingApproval"
	Queued           Phase = "queued"
	Running          Phase = "running"
	// Blocked and Paused runs keep the cluster's lock, and wait for resume or cancel.
	Blocked  Phase = "blocked"
	Paused   Phase = "paused"
	Finished Phase = "finished"
)

// Status is the answer to the status query: the phase, and the Result so far.
type Status struct {
	Phase Phase `json:"phase"`
	// PauseRequested is set from a pause until its resume.
	PauseRequested bool `json:"pauseRequested,omitempty"`
	Result
}

// StepState is the state of a step.
type StepState string

// The states of a step.
const (
	StepPending StepState = "pending"
	StepRunning StepState = "running"
	StepDone    StepState = "done"
	StepFailed  StepState = "failed"
	// StepStopped is a step that a cancel or a pause ended.
	StepStopped StepState = "stopped"
)

// PlanStep is the title of the step that makes a run's first plan.
const PlanStep = "Plan"

// Step is one step of a run, as the status shows it.
type Step struct {
	// Action is the ID of the plan's action that the step carries out, if any.
	Action    string    `json:"action,omitempty"`
	Title     string    `json:"title"`
	State     StepState `json:"state"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// WaitingFor is what the step has waited for since WaitingSince. It gives up at Deadline.
	WaitingFor   string    `json:"waitingFor,omitempty"`
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	Deadline     time.Time `json:"deadline,omitzero"`
	// LastError is the last error that was retried, or the one that ended the step.
	LastError string   `json:"lastError,omitempty"`
	UpdateIDs []string `json:"updateIds,omitempty"`
}
