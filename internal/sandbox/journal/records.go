// Package journal holds the sandbox's record of what happened, which tests assert on. Each file in the sandbox's
// folder has one JSON record per line.
package journal

import (
	"encoding/json"
	"time"
)

// The journal's files.
const (
	CallsFile  = "calls.jsonl"
	KubeFile   = "kube.jsonl"
	EventsFile = "events.jsonl"
)

// Call is one call to AWS. It is recorded before the reply is sent.
type Call struct {
	// Time is when the call arrived.
	Time      time.Time `json:"time"`
	Service   string    `json:"service"`
	Operation string    `json:"operation"`
	Region    string    `json:"region,omitempty"`
	Principal string    `json:"principal,omitempty"`
	// Session is the role session name, if the principal is a role.
	Session   string `json:"session,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	UserAgent string `json:"userAgent,omitempty"`
	// Resource is the node group, add-on or other resource of the cluster that the call names.
	Resource string `json:"resource,omitempty"`
	// Write is true for an operation that can change something, even if this call did not.
	Write bool `json:"write,omitempty"`
	// Request is the body of an EKS write.
	Request   json.RawMessage `json:"request,omitempty"`
	Status    int             `json:"status"`
	ErrorCode string          `json:"errorCode,omitempty"`
	Fault     string          `json:"fault,omitempty"`
}

// KubeRequest is one request to a cluster's public endpoint. The sandbox's own
// controllers do not pass through there.
type KubeRequest struct {
	// Time is when the request arrived.
	Time      time.Time `json:"time"`
	Cluster   string    `json:"cluster"`
	Principal string    `json:"principal,omitempty"`
	UserAgent string    `json:"userAgent,omitempty"`
	// TokenSigned is when the request's login token was signed.
	TokenSigned time.Time `json:"tokenSigned,omitzero"`
	Method      string    `json:"method"`
	Path        string    `json:"path"`
	// WritesTo is the type of resource that a write names, such as secrets or pods/eviction.
	WritesTo string `json:"writesTo,omitempty"`
	// Write is true for a request that can change something: not a read, a dry run or an access review.
	Write  bool   `json:"write,omitempty"`
	Status int    `json:"status"`
	Fault  string `json:"fault,omitempty"`
}

// Event is the start or end of a background operation, or a simulated controller's
// creation or deletion of an AWS resource, which has only a Successful event.
type Event struct {
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	// Operation is the AWS operation that started it, such as UpdateAddon.
	Operation string `json:"operation"`
	Resource  string `json:"resource,omitempty"`
	UpdateID  string `json:"updateId,omitempty"`
	// Version is the target Kubernetes or add-on version.
	Version string `json:"version,omitempty"`
	Phase   Phase  `json:"phase"`
	// Zone is the zone of an Auto Scaling group's instance. Cause is set if the group itself terminated the instance:
	// AZRebalance, ScaleIn or InstanceRefresh.
	Zone  string `json:"zone,omitempty"`
	Cause string `json:"cause,omitempty"`
	// TargetGroups are those that lost the instance, in a TargetLost event.
	TargetGroups []string `json:"targetGroups,omitempty"`
}

// TargetLost is the operation of an Event for an instance that was terminated while it was a healthy or draining
// target.
const TargetLost = "TargetLost"

// Phase says whether an Event marks an operation's start, success or failure.
type Phase string

// An operation has one Started event, then one of the others, recorded before the API shows it.
const (
	Started    Phase = "started"
	Successful Phase = "successful"
	Failed     Phase = "failed"
)
