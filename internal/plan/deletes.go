package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxListedDeletions keeps a plan within Temporal's payload limit. Deletions of data do not count toward it.
const maxListedDeletions = 2000

// NewDeletes removes duplicates from deletions, and puts those that hold data first.
func NewDeletes(deletions []api.Deletion, rules ...api.DeleteRule) api.Deletes {
	stateless := func(d api.Deletion) int { return 1 - min(len(d.Data), 1) }
	sorted := slices.SortedStableFunc(slices.Values(deletions), func(a, b api.Deletion) int {
		return cmp.Or(stateless(a)-stateless(b), cmp.Compare(a.Via, b.Via))
	})
	seen := map[api.ResourceRef]bool{}
	deletes := api.Deletes{Rules: SortedUnique(slices.Clone(rules))}
	for _, d := range sorted {
		if !seen[d.ResourceRef] {
			seen[d.ResourceRef] = true
			deletes.Objects = append(deletes.Objects, d)
		}
	}
	return deletes
}

// DeletesInAWS returns the deletion of one EKS resource.
func DeletesInAWS(resource api.Resource) api.Deletes {
	return NewDeletes([]api.Deletion{{ResourceRef: guard.AWSRef(resource.Kind, resource.Name)}})
}

// GuardApproval returns what the delete guard allows while the action runs.
func GuardApproval(d api.Deletes) guard.Approval {
	approval := guard.Approval{Keys: slices.Clone(d.More), Rules: d.Rules}
	for _, deletion := range d.Objects {
		approval.Keys = append(approval.Keys, guard.ApprovalKey(deletion))
	}
	return approval
}

// deletesDigest returns a hash that depends neither on the order of the deletions nor on which of them are listed.
func deletesDigest(d api.Deletes) string {
	parts := GuardApproval(d).Keys
	for _, rule := range d.Rules {
		parts = append(parts, "rule "+string(rule))
	}
	slices.Sort(parts)
	return Digest(parts...)
}

// truncateDeletes moves the stateless deletions beyond room from Objects to More, and returns the room that is left.
func truncateDeletes(d *api.Deletes, room int) int {
	var listed []api.Deletion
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
func RefOf(object api.ObjectRef) api.ResourceRef {
	group := object.APIVersion[:max(strings.Index(object.APIVersion, "/"), 0)]
	return api.ResourceRef{Group: group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}
