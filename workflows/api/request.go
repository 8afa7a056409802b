package api

import "strings"

// ClusterRef names a cluster and says how to reach its account.
type ClusterRef struct {
	Name   string `json:"name"`
	Region string `json:"region"`
	// Account is a guard: the run stops if the credentials belong to another.
	Account    string      `json:"account,omitempty"`
	AssumeRole *AssumeRole `json:"assumeRole,omitempty"`
}

// KnownAccount returns the account that the reference names, directly or by its role, or "" if it names none.
func (c ClusterRef) KnownAccount() string {
	if c.Account == "" && c.AssumeRole != nil {
		if parts := strings.Split(c.AssumeRole.RoleARN, ":"); len(parts) > 4 {
			return parts[4]
		}
	}
	return c.Account
}

// AssumeRole is a role that the worker assumes for one cluster.
type AssumeRole struct {
	RoleARN    string `json:"roleArn"`
	ExternalID string `json:"externalId,omitempty"`
}

// RunOptions are the fields that every workflow that can change a cluster takes.
type RunOptions struct {
	// DryRun returns the plan, writes nothing and takes no lock.
	DryRun bool `json:"dryRun,omitempty"`
	// AutoApprove approves whatever the plan turns out to be.
	AutoApprove bool `json:"autoApprove,omitempty"`
	// PlanHash approves that plan and no other, even with AutoApprove.
	PlanHash string `json:"planHash,omitempty"`
	// ApprovalTimeout is how long to wait for approval. The default is 24 hours.
	ApprovalTimeout Duration `json:"approvalTimeout,omitempty"`
	// LockTimeout is how long to queue for a cluster that another run holds.
	LockTimeout Duration `json:"lockTimeout,omitempty"`
	Timeouts    Timeouts `json:"timeouts,omitzero"`
}

// Timeouts limit each kind of wait. Zero means the default.
type Timeouts struct {
	// Connect limits the first contact with AWS and with the Kubernetes API.
	Connect Duration `json:"connect,omitempty"`
	// Read limits any later read.
	Read Duration `json:"read,omitempty"`
	// Settle limits the wait for operations that were running before this run.
	Settle Duration `json:"settle,omitempty"`
	// Busy limits the wait for EKS to accept one write.
	Busy Duration `json:"busy,omitempty"`
	// ControlPlane limits one creation, update or deletion of the cluster.
	ControlPlane Duration `json:"controlPlane,omitempty"`
	// Addon limits one creation, update or deletion of an add-on.
	Addon Duration `json:"addon,omitempty"`
	// NodeGroup limits one creation, roll, drain or deletion of a node group.
	NodeGroup Duration `json:"nodeGroup,omitempty"`
	// Fargate limits one creation or deletion of a Fargate profile.
	Fargate Duration `json:"fargate,omitempty"`
	// Verify limits the wait for the server, nodes and add-ons to be as planned.
	Verify Duration `json:"verify,omitempty"`
	// Preflight limits the checks' wait for an answer. After it, they report "could not check".
	Preflight Duration `json:"preflight,omitempty"`
	// Stall limits how long a drain, or the wait for one new node, may make no progress.
	Stall Duration `json:"stall,omitempty"`
	// Health limits each part of a health gate.
	Health Duration `json:"health,omitempty"`
	// Resume limits the wait for a resume, in a run that is blocked or paused.
	Resume Duration `json:"resume,omitempty"`
	// Item limits one manifest, patch or release that sets no timeout of its own.
	Item Duration `json:"item,omitempty"`
	// Hook limits one hook that sets no timeout of its own.
	Hook Duration `json:"hook,omitempty"`
	// Cleanup limits one Kubernetes stage of a teardown.
	Cleanup Duration `json:"cleanup,omitempty"`
	// Sweep limits a teardown's last stage, which deletes what controllers left in AWS.
	Sweep Duration `json:"sweep,omitempty"`
	// Finalizer is how long a finalizer may block a delete before it is removed, if that is allowed.
	Finalizer Duration `json:"finalizer,omitempty"`
}
