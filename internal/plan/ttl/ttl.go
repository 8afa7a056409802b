// Package ttl plans what an apply and a teardown do to a preview's timer, and decides what that timer may tear down.
// It makes no calls.
package ttl

import (
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// The kinds of action on a timer.
const (
	// Start starts the timer, in place of any that is open.
	Start plan.KindOf[Intent] = "ttl.start"
	// End ends the timer, if one is open.
	End plan.KindOf[Intent] = "ttl.end"
)

// NoPreview is the tag's value on what a preview left, once a cluster with no ttl has taken it over.
const NoPreview = "none"

const check = "ttl"

// Intent is the input of both kinds of action.
type Intent struct {
	TTL api.Duration `json:"ttl,omitempty"`
	// Preview is the ID of a preview that only gets another ttl. A new preview's ID comes from its run.
	Preview string `json:"preview,omitempty"`
	// Retag has what exists already, and gets the new ID, or NoPreview.
	Retag []Resource `json:"retag,omitempty"`
}

// Resource is a cluster, or a VPC or a role that eksflow made for it.
type Resource struct {
	Kind api.ResourceKind `json:"kind"`
	// ID is a VPC's ID, a role's name or a cluster's ARN.
	ID string `json:"id"`
	// Preview is the value of api.PreviewTag.
	Preview string `json:"preview,omitempty"`
}

func (r Resource) String() string { return string(r.Kind) + " " + r.ID }

// State is what exists under a cluster's name.
type State struct {
	// Timer is nil unless one is open.
	Timer *api.Expiry
	// Cluster is nil if there is none. Others are its VPC and roles, which may outlast it.
	Cluster *Resource
	Others  []Resource
}

// BelongsTo reports whether what exists is a preview's. The cluster decides if there is one. Otherwise something must
// have the preview's ID, and nothing another.
func (s State) BelongsTo(preview string) bool {
	if s.Cluster != nil {
		return s.Cluster.Preview == preview
	}
	return len(s.Tagged(preview)) > 0 && !slices.ContainsFunc(s.Others, func(r Resource) bool {
		return r.Preview != preview && r.Preview != ""
	})
}

// Tagged names the VPC and roles that have a preview's ID.
func (s State) Tagged(preview string) (names []string) {
	for _, r := range s.Others {
		if r.Preview == preview {
			names = append(names, r.String())
		}
	}
	return names
}

// HasTimer reports whether the cluster exists, and the open timer is its own.
func (s State) HasTimer() bool {
	return s.Cluster != nil && s.Timer != nil && s.Timer.Preview == s.Cluster.Preview
}

// PlanApply adds what a file's ttl needs to a finished plan. A ttl that is left out, or is the timer's, changes
// nothing. An apply that creates the cluster begins a new life, whatever an earlier one left.
func PlanApply(p *plan.Plan, file api.Cluster, waivers []string, s State) {
	object := "cluster " + file.Name
	switch {
	case s.Cluster == nil && file.TTL == 0:
		planTakeover(p, s)
	case s.HasTimer() && (file.TTL == 0 || file.TTL == s.Timer.TTL):
		noteTimer(p, object, *s.Timer)
	case file.TTL == 0:
	case s.Cluster == nil:
		planStart(p, file, Intent{Retag: s.Others})
	case s.Cluster.Preview == "":
		p.Findingf(api.SeverityBlocker, check, object,
			"leave the ttl out, or give another name; to delete this cluster, use eksflow teardown",
			"it was not created with a ttl, and only such a cluster can have one")
	case s.HasTimer():
		planStart(p, file, Intent{Preview: s.Timer.Preview})
	default:
		p.Findingf(api.SeverityBlocker, check, object,
			"leave the ttl out to keep the cluster, or waive this to have it torn down",
			"it has no timer here: its ttl was removed, or its timer is on another Temporal server")
		plan.Waive(p.Findings[len(p.Findings)-1:], waivers)
		planStart(p, file, Intent{Retag: append(slices.Clone(s.Others), *s.Cluster)})
	}
	if file.TTL != 0 && file.DeletionProtection != nil && *file.DeletionProtection {
		p.Findingf(api.SeverityBlocker, check, "deletionProtection", "leave one of the two out",
			"it would block the teardown that the ttl asks for")
	}
	p.Finalize()
}

func planStart(p *plan.Plan, file api.Cluster, intent Intent) {
	intent.TTL = file.TTL
	p.Add(Start.New(plan.ThisCluster, intent, api.Change{
		Title: "Set a ttl: tear down " + file.Name + " " + file.TTL.String() + " from now",
	}))
	p.Notef("When the ttl runs out, eksflow tears down the cluster, and any network and roles that it made for it, " +
		"without asking again, even if this run fails. Volumes are kept. Data that cannot be kept blocks that " +
		"teardown, and the cluster then goes on costing money.")
}

// planTakeover frees a new cluster with no ttl from an earlier preview of its name.
func planTakeover(p *plan.Plan, s State) {
	tagged := slices.DeleteFunc(slices.Clone(s.Others), func(r Resource) bool {
		return r.Preview == "" || r.Preview == NoPreview
	})
	if s.Timer != nil || len(tagged) > 0 {
		p.Add(End.New(plan.ThisCluster, Intent{Retag: tagged},
			api.Change{Title: "End the ttl of an earlier cluster of this name; the new one has none"}))
	}
}

func noteTimer(p *plan.Plan, object string, timer api.Expiry) {
	p.Expiry = &timer
	at := timer.At.UTC().Format(time.DateTime) + " UTC"
	if timer.State == api.ExpiryWaiting {
		p.Notef("The cluster's ttl runs out at %s. An apply does not renew it; eksflow ttl does.", at)
		return
	}
	p.Findingf(api.SeverityWarning, check, object, "to keep it, extend or remove the ttl with eksflow ttl",
		"its ttl ran out at %s, and it is torn down as soon as that is possible", at)
}

// PlanTeardown adds the end of an open timer to a finished plan.
func PlanTeardown(p *plan.Plan, timer *api.Expiry) {
	if timer != nil {
		p.Add(End.New(plan.ThisCluster, Intent{}, api.Change{Title: "End the cluster's ttl"}))
		p.Finalize()
	}
}
