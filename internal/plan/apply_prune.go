package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/text"
)

// pruning is one removal of a prune, before it is an action.
type pruning struct {
	name      string
	dependsOn []string
	intent    ItemRemoval
	change    Change
	deletions []guard.Deletion
}

// planPrunes removes, or only lists, the items and objects that the file no longer has.
func (a *applying) planPrunes(items []ItemPlan, file *fileObjects) {
	var prunings []pruning
	add := func(what string, p pruning, deletions []guard.Deletion) {
		if !a.Prune {
			a.Dropped = append(a.Dropped, what)
			return
		}
		p.deletions, p.intent.Keep = file.spare(deletions)
		prunings = append(prunings, p)
	}
	for _, record := range InRemovalOrder(a.live.Records) {
		if !slices.ContainsFunc(items, func(item ItemPlan) bool { return item.ID == record.ID }) {
			kind, _, _ := strings.Cut(record.ID, ".")
			p := pruning{name: record.Name, dependsOn: record.DependsOn, intent: ItemRemoval{ID: record.ID}}
			p.change = Change{Title: record.Removal, Disruptive: !record.OnlyForgets, OneWay: !record.OnlyForgets}
			add(kind+" "+record.Name, p, record.Deletes)
		}
	}
	for _, item := range slices.Backward(items) {
		var objects []string
		for _, ref := range item.Dropped {
			if !file.has(RefOf(ref)) {
				objects = append(objects, ref.String())
			}
		}
		if len(objects) > 0 {
			p := pruning{name: item.Name, dependsOn: item.DependsOn, intent: ItemRemoval{ID: item.ID, OnlyDropped: true}}
			p.change = Change{Title: "Delete the objects that manifest " + item.Name + " no longer has", Disruptive: true, OneWay: true}
			add(fmt.Sprintf("from manifest %s: %s", item.Name, text.Some(objects, 50)), p, item.DroppedDeletes)
		}
	}

	gone := goneBefore{}
	for _, action := range a.Actions {
		gone.add(action.Deletes.Objects)
	}
	for _, p := range namespacesLast(prunings) {
		if len(p.deletions) == 0 && strings.HasPrefix(p.intent.ID, "manifest.") {
			p.change = Change{Title: "Forget what manifest " + p.name + " had, none of which is deleted"}
		}
		p.deletions = gone.discount(p.deletions)
		gone.add(p.deletions)
		if namespace, name, isRelease := releaseOf(p.intent.ID); isRelease && p.change.OneWay {
			gone[revisionsOf(namespace, name)] = true
		}
		a.protect(file, p.change.Title, p.deletions, false)
		a.add(itemRemoval(p.intent, p.change, p.deletions))
	}
}

// releaseOf reads a release's inventory ID.
func releaseOf(id string) (namespace, name string, isRelease bool) {
	rest, isRelease := strings.CutPrefix(id, "release.")
	namespace, name, _ = strings.Cut(rest, ".")
	return namespace, name, isRelease
}

// namespacesLast moves a removal that deletes a Namespace behind those that delete things in it, as far as dependsOn allows.
func namespacesLast(prunings []pruning) []pruning {
	for i, p := range slices.Backward(slices.Clone(prunings)) {
		namespaces := map[string]bool{}
		for _, d := range p.deletions {
			if d.Ref == namespaceRef(d.Name) {
				namespaces[d.Name] = true
			}
		}
		inside := func(d guard.Deletion) bool { return namespaces[d.Namespace] }
		place := i
		for j := i + 1; len(namespaces) > 0 && j < len(prunings) && !slices.Contains(p.dependsOn, prunings[j].name); j++ {
			if slices.ContainsFunc(prunings[j].deletions, inside) {
				place = j
			}
		}
		prunings = slices.Insert(slices.Delete(prunings, i, i+1), place, p)
	}
	return prunings
}

// itemRemoval is the action that removes a recorded item, or what it has dropped.
func itemRemoval(intent ItemRemoval, change Change, deletions []guard.Deletion) Action {
	rules := []guard.Rule{guard.Records}
	if _, _, isRelease := releaseOf(intent.ID); isRelease {
		rules = append(rules, guard.Hooks)
	}
	return RemoveItem.New(Resource{Part: ItemPart, Name: intent.ID}, intent, change).Deleting(NewDeletes(deletions, rules...))
}
