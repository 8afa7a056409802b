package plan

import (
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

// DeleteAction returns the action that deletes a resource that EKS deletes asynchronously.
func DeleteAction(kind KindOf[DeleteIntent], intent DeleteIntent, change api.Change, qualifiers ...string) api.Action {
	return WithDeletes(kind.New(intent.Resource, intent, change, qualifiers...), DeletesInAWS(intent.Resource))
}

// AccessEntryRemoval returns the action that deletes a principal's access entry.
func AccessEntryRemoval(principal string) api.Action {
	target := api.Resource{Kind: api.ResourceAccessEntry, Name: principal}
	change := api.Change{Title: "Delete the access entry of " + principal, OneWay: true}
	return WithDeletes(DeleteAccessEntry.New(target, principal, change), DeletesInAWS(target))
}

// PodIdentityRemoval returns the action that deletes a pod identity association.
func PodIdentityRemoval(existing Observed[api.PodIdentity]) api.Action {
	change := api.Change{Title: "Delete the pod identity of " + existing.Spec.Key(), OneWay: true}
	return WithDeletes(DeletePodIdentity.New(api.Resource{Kind: api.ResourcePodIdentity, Name: existing.Spec.Key()},
		existing.ID, change), DeletesInAWS(api.Resource{Kind: api.ResourcePodIdentity, Name: existing.ID}))
}

// ParseReleaseID returns the namespace and name in a release's inventory ID.
func ParseReleaseID(id string) (namespace, name string, isRelease bool) {
	rest, isRelease := strings.CutPrefix(id, "release.")
	namespace, name, _ = strings.Cut(rest, ".")
	return namespace, name, isRelease
}

// RemoveItemAction returns the action that removes an inventory item, or the objects that it no longer has.
func RemoveItemAction(intent ItemRemoval, change api.Change, deletions []api.Deletion) api.Action {
	rules := []api.DeleteRule{guard.Records}
	if _, _, isRelease := ParseReleaseID(intent.ID); isRelease {
		rules = append(rules, guard.Hooks)
	}
	return WithDeletes(RemoveItem.New(api.Resource{Kind: api.ResourceItem, Name: intent.ID}, intent, change),
		NewDeletes(deletions, rules...))
}
