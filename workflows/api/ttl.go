package api

import (
	"fmt"
	"time"
)

// ExpireClusterType is the timer of a cluster's ttl. An apply starts it, and it outlives that apply. It is not a run:
// it takes an ExpireInput, and returns its last Expiry.
const ExpireClusterType = "ExpireCluster"

// The updates of a timer. Each replies with the new Expiry.
const (
	// ExtendUpdate moves the deadline. Its argument is an Extension.
	ExtendUpdate = "extend"
	// RemoveUpdate ends the timer, and leaves the cluster. It takes no argument.
	RemoveUpdate = "remove"
)

// PreviewTag marks a cluster that was created with a ttl, and its VPC and roles. Its value is the preview's ID, which
// no later cluster of the same name has.
const PreviewTag = "eksflow.io/preview"

// TimerPrefix begins the workflow ID of every timer.
const TimerPrefix = "eksflow-ttl/"

// TimerID returns the workflow ID of a cluster's timer. The reference must have its account.
func TimerID(cluster ClusterRef) string {
	return fmt.Sprintf("%s%s/%s/%s", TimerPrefix, cluster.Account, cluster.Region, cluster.Name)
}

// ExpireInput is the input of ExpireCluster.
type ExpireInput struct {
	Cluster ClusterRef `json:"cluster"`
	// Preview is the value of PreviewTag on what the timer may tear down.
	Preview string    `json:"preview"`
	TTL     Duration  `json:"ttl"`
	At      time.Time `json:"at"`
	// Timeouts are the teardown's.
	Timeouts Timeouts `json:"timeouts,omitzero"`
}

// Expiry returns the state in which the timer begins.
func (in ExpireInput) Expiry() Expiry {
	return Expiry{WorkflowID: TimerID(in.Cluster), Preview: in.Preview, TTL: in.TTL, At: in.At, State: ExpiryWaiting}
}

// Extension is the argument of the extend update. It has one of its fields.
type Extension struct {
	// Add moves the deadline later by this much. A deadline that has passed counts as now.
	Add Duration `json:"add,omitempty"`
	// Set puts the deadline this long from now.
	Set Duration `json:"set,omitempty"`
}

// ExpiryState is the state of a timer.
type ExpiryState string

// The states of a timer. It closes in one of the last two.
const (
	ExpiryWaiting     ExpiryState = "waiting"
	ExpiryTearingDown ExpiryState = "tearingDown"
	// ExpiryOverdue follows a teardown that did not succeed. The timer tries again.
	ExpiryOverdue ExpiryState = "overdue"
	ExpiryRemoved ExpiryState = "removed"
	ExpiryEnded   ExpiryState = "ended"
)

// Expiry says when a preview is torn down. It is also the answer to a timer's status query.
type Expiry struct {
	// WorkflowID is the timer's.
	WorkflowID string `json:"workflowId"`
	Preview    string `json:"preview"`
	// TTL is what the last apply gave. An extension moves At, and leaves this.
	TTL   Duration    `json:"ttl"`
	At    time.Time   `json:"at"`
	State ExpiryState `json:"state"`
	// Cause says why the last teardown did not succeed, and RetryAt is when the next begins.
	Cause   string    `json:"cause,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// IsActive reports whether the timer still means to tear the preview down.
func (e Expiry) IsActive() bool { return e.State != ExpiryRemoved && e.State != ExpiryEnded }
