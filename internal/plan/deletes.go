package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// CheckDataLoss names the check that reports a deletion that destroys data.
const CheckDataLoss = "data-loss"

// maxListedDeletions keeps a plan within Temporal's payload limit. Deletions of data do not count toward it.
const maxListedDeletions = 2000

// Deletes is everything that one action deletes: directly, through Helm or by a cascade.
type Deletes struct {
	// Objects lists every deletion of data, and as many others as fit in the plan.
	Objects []guard.Deletion `json:"objects,omitempty"`
	// More has the approval keys of the deletions that did not fit.
	More  []string     `json:"more,omitempty"`
	Rules []guard.Rule `json:"rules,omitempty"`
}

// NewDeletes removes duplicates from deletions, and puts those that hold data first.
func NewDeletes(deletions []guard.Deletion, rules ...guard.Rule) Deletes {
	stateless := func(d guard.Deletion) int { return 1 - min(len(d.Data), 1) }
	sorted := slices.SortedStableFunc(slices.Values(deletions), func(a, b guard.Deletion) int {
		return cmp.Or(stateless(a)-stateless(b), cmp.Compare(a.Via, b.Via))
	})
	seen := map[guard.Ref]bool{}
	deletes := Deletes{Rules: SortedUnique(slices.Clone(rules))}
	for _, d := range sorted {
		if !seen[d.Ref] {
			seen[d.Ref] = true
			deletes.Objects = append(deletes.Objects, d)
		}
	}
	return deletes
}

// DeletesInAWS returns the deletion of one EKS resource.
func DeletesInAWS(resource Resource) Deletes {
	return NewDeletes([]guard.Deletion{{Ref: guard.AWSRef(resource.Kind, resource.Name)}})
}

// GuardApproval returns what the delete guard allows while the action runs.
func GuardApproval(d Deletes) guard.Approval {
	approval := guard.Approval{Keys: slices.Clone(d.More), Rules: d.Rules}
	for _, deletion := range d.Objects {
		approval.Keys = append(approval.Keys, guard.ApprovalKey(deletion))
	}
	return approval
}

// deletesDigest returns a hash that depends neither on the order of the deletions nor on which of them are listed.
func deletesDigest(d Deletes) string {
	parts := GuardApproval(d).Keys
	for _, rule := range d.Rules {
		parts = append(parts, "rule "+string(rule))
	}
	slices.Sort(parts)
	return Digest(parts...)
}

// truncateDeletes moves the stateless deletions beyond room from Objects to More, and returns the room that is left.
func truncateDeletes(d *Deletes, room int) int {
	var listed []guard.Deletion
	for _, deletion := range d.Objects {
		switch {
		case deletion.Data != "":
			listed = append(listed, deletion)
		case room > 0:
			listed = append(listed, deletion)
			room--
		default:
			d.More = append(d.More, guard.ApprovalKey(deletion))
		}
	}
	d.Objects = listed
	return room
}

// RefOf converts an object reference to the form that a plan's deletions use.
func RefOf(object spec.ObjectRef) guard.Ref {
	group := object.APIVersion[:max(strings.Index(object.APIVersion, "/"), 0)]
	return guard.Ref{Group: group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}
