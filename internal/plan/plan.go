// Package plan defines what a run will do: the Plan, its actions and their intents, and the observed state that
// planners read. The planners are pure functions of a request and that state.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Plan is the public plan, and what only the workflow needs in order to run it.
type Plan struct {
	Summary
	// Hops move one minor at a time and end at Upgrade.To. The first may be at Upgrade.From, to finish an earlier
	// upgrade, or to downgrade nodes and add-ons for a rollback.
	Hops []Hop `json:"hops,omitempty"`
	// HopScope is what the preflight of the hops looks at.
	HopScope PreflightScope `json:"hopScope,omitzero"`
	// NodeChanges is what an apply does to nodes outside its hops.
	NodeChanges NodeChanges `json:"nodeChanges,omitzero"`
	// NeedsLogin is set if the plan was made without Kubernetes access, which the run has yet to grant itself.
	NeedsLogin bool `json:"needsLogin,omitempty"`
	// FromFile is set while an apply is planned, so that findings name the file's fields instead of flags.
	FromFile bool `json:"-"`
}

// New returns an empty plan for a cluster, in which some operations are already running.
func New(cluster Identity, running []Operation) *Plan {
	return &Plan{Summary: Summary{Cluster: cluster, Running: running}}
}

// Summary is what a run will do, and what an operator approves.
type Summary struct {
	Cluster Identity `json:"cluster"`
	// Hash covers the cluster's identity and each action's kind, target, intent and deletions. It omits wording and
	// whatever drifts.
	Hash string `json:"hash"`
	// Actions are in the order of the workflow's stages, once the workflow has sorted them.
	Actions  []Action  `json:"changes"`
	Findings []Finding `json:"findings,omitempty"`
	// NotChecked lists what the findings do not cover.
	NotChecked []NotChecked `json:"notChecked,omitempty"`
	// Running lists the EKS operations that were already in progress. The plan assumes that they succeed.
	Running []Operation `json:"running,omitempty"`
	// Dropped lists what eksflow created and the file no longer has. Only a prune removes it.
	Dropped []string `json:"dropped,omitempty"`
	// Notes are remarks for the operator that are not findings.
	Notes []string `json:"notes,omitempty"`
	// Versions are what to put in the owner's files afterwards.
	Versions []Pin `json:"versions,omitempty"`
	// Upgrade is set if the plan changes the cluster's version, and Teardown if it is a teardown's. Their JSON may
	// change in any release.
	Upgrade  *Upgrade  `json:"upgrade,omitempty"`
	Teardown *Teardown `json:"teardown,omitempty"`
}

// Identity distinguishes a cluster from a later one with the same name.
type Identity struct {
	ARN       string    `json:"arn"`
	CreatedAt time.Time `json:"createdAt"`
}

// HasChanges reports whether carrying out the plan would write anything.
func (p *Summary) HasChanges() bool { return len(p.Actions) > 0 }

// Add appends an action.
func (p *Plan) Add(action Action) { p.Actions = append(p.Actions, action) }

// Finalize completes NotChecked, truncates lists of deletions that would not fit in a payload, and sets the hash. A
// planner calls it last.
func (p *Plan) Finalize() {
	if p.Actions == nil {
		p.Actions = []Action{}
	}
	p.recordSkippedChecks()
	p.recordStandingLimits()
	var fingerprints []string
	room := maxListedDeletions
	for i := range p.Actions {
		room = truncateDeletes(&p.Actions[i].Deletes, room)
		fingerprints = append(fingerprints, actionDigest(p.Actions[i]))
	}
	slices.Sort(fingerprints)
	p.Hash = Digest(p.Cluster.ARN, strconv.FormatInt(p.Cluster.CreatedAt.UnixMilli(), 10), Digest(fingerprints...))
}

// Digest returns a short hash of some strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

// HasAction reports whether any action matches any of the predicates.
func (p *Plan) HasAction(tests ...func(Action) bool) bool {
	return slices.ContainsFunc(tests, func(test func(Action) bool) bool { return slices.ContainsFunc(p.Actions, test) })
}

// HopActions returns the actions that belong to hops.
func (p *Summary) HopActions() []Action {
	return slices.DeleteFunc(slices.Clone(p.Actions), func(a Action) bool { return a.Hop == 0 })
}

// Notef adds a formatted note.
func (p *Plan) Notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// FlagOrFile picks the wording that suits the command: flags for an upgrade, or the file's fields for an apply.
func (p *Plan) FlagOrFile(withFlags, inFile string) string {
	if p.FromFile {
		return inFile
	}
	return withFlags
}
