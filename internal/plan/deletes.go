package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// CheckDataLoss is the finding of a deletion that destroys data.
const CheckDataLoss = "data-loss"

// maxListedDeletions keeps a plan within a payload. Data does not count toward it.
const maxListedDeletions = 2000

// Deletes is all that one action deletes: by itself, through Helm or by a cascade.
type Deletes struct {
	// Objects has everything that holds data, and the rest as far as the plan has room.
	Objects []guard.Deletion `json:"objects,omitempty"`
	// More has the keys of those for which it has none.
	More  []string     `json:"more,omitempty"`
	Rules []guard.Rule `json:"rules,omitempty"`
}

// NewDeletes lists each thing once, with data first.
func NewDeletes(deletions []guard.Deletion, rules ...guard.Rule) Deletes {
	stateless := func(d guard.Deletion) int { return 1 - min(len(d.Data), 1) }
	sorted := slices.SortedStableFunc(slices.Values(deletions), func(a, b guard.Deletion) int {
		return cmp.Or(stateless(a)-stateless(b), cmp.Compare(a.Via, b.Via))
	})
	seen := map[guard.Ref]bool{}
	deletes := Deletes{Rules: distinct(slices.Clone(rules))}
	for _, d := range sorted {
		if !seen[d.Ref] {
			seen[d.Ref] = true
			deletes.Objects = append(deletes.Objects, d)
		}
	}
	return deletes
}

// deletesInAWS is the deletion of one resource of EKS.
func deletesInAWS(resource Resource) Deletes {
	return NewDeletes([]guard.Deletion{{Ref: guard.InAWS(resource.Part, resource.Name)}})
}

// Approval is what the delete guard is given while the action runs.
func (d Deletes) Approval() guard.Approval {
	approval := guard.Approval{Keys: slices.Clone(d.More), Rules: d.Rules}
	for _, deletion := range d.Objects {
		approval.Keys = append(approval.Keys, deletion.ApprovalKey())
	}
	return approval
}

// digest does not depend on which deletions are listed, or in what order.
func (d Deletes) digest() string {
	parts := d.Approval().Keys
	for _, rule := range d.Rules {
		parts = append(parts, "rule "+string(rule))
	}
	slices.Sort(parts)
	return digestOf(parts...)
}

// shorten lists up to room stateless things, and returns the room that is left.
func (d *Deletes) shorten(room int) int {
	var listed []guard.Deletion
	for _, deletion := range d.Objects {
		switch {
		case deletion.Data != "":
			listed = append(listed, deletion)
		case room > 0:
			listed = append(listed, deletion)
			room--
		default:
			d.More = append(d.More, deletion.ApprovalKey())
		}
	}
	d.Objects = listed
	return room
}

// blockDataLoss adds a blocker for each deletion of data, which only a waiver that names the thing lifts.
func (p *Plan) blockDataLoss(waivers []string) {
	earlier, seen := len(p.Findings), map[guard.Ref]bool{}
	for _, action := range p.Actions {
		for _, d := range action.Deletes.Objects {
			if d.Data == "" || seen[d.Ref] {
				continue
			}
			seen[d.Ref] = true
			how := "by"
			if d.Via != "" {
				how = "with " + d.Via + ", by"
			}
			p.find(Blocker, CheckDataLoss, d.String(), "keep it in the file, or save what it holds and waive this",
				"%s, and it would be deleted %s the step %q", d.Data, how, action.Title)
		}
	}
	Waive(p.Findings[earlier:], waivers)
}

// RefOf names an object as a plan's deletions do.
func RefOf(object spec.ObjectRef) guard.Ref {
	group := object.APIVersion[:max(strings.Index(object.APIVersion, "/"), 0)]
	return guard.Ref{Group: group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}
