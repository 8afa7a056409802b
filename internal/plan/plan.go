// Package plan decides what a run will do. Everything here is a pure function
// of the request and the observed state.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Plan is what a person approves and a workflow carries out.
type Plan struct {
	Cluster Identity `json:"cluster"`
	// Hash covers the cluster's identity and each action's kind, target, intent and deletions. It leaves out wording and what drifts.
	Hash string `json:"hash"`
	// Actions are in the order of the workflow's stages, once that has sorted them.
	Actions  []Action  `json:"changes"`
	Findings []Finding `json:"findings,omitempty"`
	// NotChecked is what the findings do not vouch for.
	NotChecked []NotChecked `json:"notChecked,omitempty"`
	// Running is what was under way already. The plan starts from where it should end.
	Running []Operation `json:"running,omitempty"`
	// Dropped is what eksflow made, the file no longer has, and only a prune would remove.
	Dropped []string `json:"dropped,omitempty"`
	// Notes are what else a person should know.
	Notes []string `json:"notes,omitempty"`
	// Versions are what to put in the owner's files afterwards.
	Versions []Pin `json:"versions,omitempty"`

	// NeedsLogin is set if the plan was made without Kubernetes, and the run has yet to make its way in.
	NeedsLogin bool `json:"needsLogin,omitempty"`

	Upgrade  *Upgrade  `json:"upgrade,omitempty"`
	Teardown *Teardown `json:"teardown,omitempty"`
	// NodeChanges is what an apply does to nodes outside its hops.
	NodeChanges NodeChanges `json:"nodeChanges,omitzero"`

	// hops are the upgrade's while it is being planned.
	hops []draftHop
	// fromFile is set in an apply, whose findings name the file's fields and not flags.
	fromFile bool
}

// Identity tells a cluster from a later one of the same name.
type Identity struct {
	ARN       string    `json:"arn"`
	CreatedAt time.Time `json:"createdAt"`
}

// HasChanges is false if carrying out the plan would write nothing.
func (p *Plan) HasChanges() bool { return len(p.Actions) > 0 }

func (p *Plan) add(action Action) { p.Actions = append(p.Actions, action) }

// seal sets the hash, and cuts lists of deletions that would not fit.
func (p *Plan) seal() {
	if p.Actions == nil {
		p.Actions = []Action{}
	}
	p.listUnchecked()
	p.listLimits()
	var fingerprints []string
	room := maxListedDeletions
	for i := range p.Actions {
		room = p.Actions[i].Deletes.shorten(room)
		fingerprints = append(fingerprints, p.Actions[i].fingerprint())
	}
	slices.Sort(fingerprints)
	p.Hash = digestOf(p.Cluster.ARN, strconv.FormatInt(p.Cluster.CreatedAt.UnixMilli(), 10), digestOf(fingerprints...))
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}
