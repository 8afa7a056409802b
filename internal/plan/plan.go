// Package plan decides what a run will do. Everything here is a pure function
// of the request and the observed state.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"
)

// Plan is what a person approves and a workflow carries out.
type Plan struct {
	Cluster Identity `json:"cluster"`
	// Hash covers the cluster's identity and the changes, and nothing that drifts, such as node counts.
	Hash     string    `json:"hash"`
	Changes  []Change  `json:"changes"`
	Findings []Finding `json:"findings,omitempty"`
	// Running is what was under way already. The plan starts from where it should end.
	Running []Operation `json:"running,omitempty"`
	// Dropped is what eksflow made, the file no longer has, and only a prune would remove.
	Dropped []string `json:"dropped,omitempty"`
	// Notes are what else a person should know.
	Notes []string `json:"notes,omitempty"`
	// Versions are what to put in the owner's files afterwards.
	Versions []Pin `json:"versions,omitempty"`

	// The rest is the same changes in the form that a workflow carries out.
	Upgrade  *Upgrade  `json:"upgrade,omitempty"`
	Apply    *Apply    `json:"apply,omitempty"`
	Teardown *Teardown `json:"teardown,omitempty"`
}

// Identity tells a cluster from a later one of the same name.
type Identity struct {
	ARN       string    `json:"arn"`
	CreatedAt time.Time `json:"createdAt"`
}

// Change is one step as a person reads it.
type Change struct {
	// Title is unique in a plan, and is the step's name in the run's status.
	Title string `json:"title"`
	// Disruptive steps move or restart workloads.
	Disruptive bool `json:"disruptive,omitempty"`
	// OneWay steps cannot simply be undone.
	OneWay bool    `json:"oneWay,omitempty"`
	Fields []Field `json:"fields,omitempty"`
	// More counts the fields that are left out to keep the plan small.
	More int `json:"more,omitempty"`
	// Digest covers all that the step intends beyond its title, shown or not.
	Digest string `json:"digest,omitempty"`
}

// HasChanges is false if carrying out the plan would write nothing.
func (p *Plan) HasChanges() bool { return len(p.Changes) > 0 }

// seal sets the hash. It leaves out what fields hold now, which can drift.
func (p *Plan) seal() {
	if p.Changes == nil {
		p.Changes = []Change{}
	}
	parts := []string{p.Cluster.ARN, strconv.FormatInt(p.Cluster.CreatedAt.UnixMilli(), 10)}
	for _, change := range p.Changes {
		parts = append(parts, change.Title, change.Digest)
	}
	p.Hash = digestOf(parts...)
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}
