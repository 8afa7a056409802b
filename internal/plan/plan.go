// Package plan defines what a run will do: the Plan, its actions and their intents, and the observed state that
// planners read. The planners are pure functions of a request and that state.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/eksflow/eksflow/workflows/api"
)

// Plan is the public plan, and what only the workflow needs in order to run it.
type Plan struct {
	api.Plan
	// Hops move one minor at a time and end at Upgrade.To. The first may be at Upgrade.From, to finish an earlier
	// upgrade, or to downgrade nodes and add-ons for a rollback.
	Hops []Hop `json:"hops,omitempty"`
	// HopScope is what the preflight of the hops looks at.
	HopScope PreflightScope `json:"hopScope,omitzero"`
	// NodeChanges is what an apply does to nodes outside its hops.
	NodeChanges NodeChanges `json:"nodeChanges,omitzero"`
	// NeedsLogin is set if the plan was made without Kubernetes access, which the run has yet to grant itself.
	NeedsLogin bool `json:"needsLogin,omitempty"`
	// NetworkIDs has the parts of the file's network that exist. The run adds those that it creates.
	NetworkIDs NetworkIDs `json:"networkIds,omitempty"`
	// Expiry is set if the cluster has a ttl that the plan leaves alone.
	Expiry *api.Expiry `json:"expiry,omitempty"`
	// FromFile is set while an apply is planned, so that findings name the file's fields instead of flags.
	FromFile bool `json:"-"`
	// IsRollback is set while a rollback is planned.
	IsRollback bool `json:"-"`
}

// New returns an empty plan for a cluster, in which some operations are already running.
func New(cluster api.ClusterIdentity, running []api.Operation) *Plan {
	return &Plan{Plan: api.Plan{Cluster: cluster, Running: running}}
}

// Add appends an action.
func (p *Plan) Add(action api.Action) { p.Actions = append(p.Actions, action) }

// Finalize completes NotChecked, truncates lists of deletions that would not fit in a payload, and sets the hash. A
// planner calls it last.
func (p *Plan) Finalize() {
	if p.Actions == nil {
		p.Actions = []api.Action{}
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
func (p *Plan) HasAction(tests ...func(api.Action) bool) bool {
	return slices.ContainsFunc(tests, func(test func(api.Action) bool) bool {
		return slices.ContainsFunc(p.Actions, test)
	})
}

// HopActions returns the actions that belong to hops.
func HopActions(p *api.Plan) []api.Action {
	return slices.DeleteFunc(slices.Clone(p.Actions), func(a api.Action) bool { return a.Hop == 0 })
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
