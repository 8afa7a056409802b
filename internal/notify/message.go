// Package notify delivers a run's notifications to Slack-compatible webhooks, signed JSON webhooks and SNS topics.
//
// A destination's URL is a secret. Outside this package it is known only by its name, and no error quotes any part of
// it.
package notify

import (
	"cmp"
	"time"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Event is the type of a message.
type Event string

// The events.
const (
	AwaitingApproval Event = "run.awaitingApproval"
	Blocked          Event = "run.blocked"
	Failed           Event = "run.failed"
	NeedsAttention   Event = "run.needsAttention"
	Done             Event = "run.done"
	Cancelled        Event = "run.cancelled"
	Expiring         Event = "ttl.expiring"
)

var headings = map[Event]string{
	AwaitingApproval: "Awaiting approval", Blocked: "Blocked", Failed: "Failed", NeedsAttention: "Needs attention",
	Done: "Done", Cancelled: "Cancelled", Expiring: "Expiring",
}

func (e Event) heading() string { return cmp.Or(headings[e], "Notice") }

// Message is one notification, as a signed webhook or a topic receives it. Receivers depend on its JSON, so only add
// fields.
type Message struct {
	Type Event `json:"type"`
	// Timestamp is when the event happened.
	Timestamp time.Time `json:"timestamp"`
	Data      Details   `json:"data"`
}

// Details say what a message is about, and what to do next.
type Details struct {
	// ID is the same in every attempt, and at every destination.
	ID         string  `json:"id"`
	Goal       string  `json:"goal"`
	Cluster    Cluster `json:"cluster,omitzero"`
	Fleet      string  `json:"fleet,omitempty"`
	WorkflowID string  `json:"workflowId"`
	RunID      string  `json:"runId"`
	// Outcome is set once the run has ended.
	Outcome api.Outcome `json:"outcome,omitempty"`
	// Step is where the run waits, and Deadline is when it stops waiting.
	Step     string    `json:"step,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	PlanHash string    `json:"planHash,omitempty"`
	Cause    string    `json:"cause"`
	Command  string    `json:"command"`
	// Link is added by the worker that delivers the message, if it knows the Web UI's address.
	Link string `json:"link,omitempty"`
}

// Cluster names a cluster. Unlike api.ClusterRef, it has no role or external ID.
type Cluster struct {
	Name    string `json:"name"`
	Region  string `json:"region,omitempty"`
	Account string `json:"account,omitempty"`
}

// These limits, in bytes, keep a message within a Slack block's 3,000 characters.
const (
	maxName  = 100
	maxLine  = 200
	maxCause = 2000
)

// Shortened returns the details with users' text cut to size, and free of control characters.
func (d Details) Shortened() Details {
	for _, name := range []*string{&d.Cluster.Name, &d.Cluster.Region, &d.Cluster.Account, &d.Fleet} {
		*name = text.Truncate(text.OneLine(*name), maxName)
	}
	d.Goal = text.Truncate(text.OneLine(d.Goal), maxLine)
	d.Step = text.Truncate(text.OneLine(d.Step), maxLine)
	d.Cause = text.Truncate(text.Sanitize(d.Cause), maxCause)
	return d
}
