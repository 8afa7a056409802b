package apply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// pendingPrune is one removal by a prune, before it becomes an action.
type pendingPrune struct {
	name      string
	dependsOn []string
	intent    plan.ItemRemoval
	change    api.Change
	deletions []api.Deletion
}

// planPrunes removes, or only lists, the items and objects that the file no longer has.
func (a *planner) planPrunes(items []ItemPlan, file *fileObjects) {
	var prunes []pendingPrune
	add := func(what string, p pendingPrune, deletions []api.Deletion) {
		if !a.Prune {
			a.Dropped = append(a.Dropped, what)
			return
		}
		p.deletions, p.intent.Keep = file.excludeOwned(deletions)
		prunes = append(prunes, p)
	}
	for _, record := range plan.InRemovalOrder(a.live.Inventory) {
		if !slices.ContainsFunc(items, func(item ItemPlan) bool { return item.ID == record.ID }) {
			kind, _, _ := strings.Cut(record.ID, ".")
			p := pendingPrune{name: record.Name, dependsOn: record.DependsOn, intent: plan.ItemRemoval{ID: record.ID}}
			p.change = api.Change{
				Title: record.RemovalTitle, Disruptive: !record.InventoryOnly, OneWay: !record.InventoryOnly,
			}
			add(kind+" "+record.Name, p, record.Deletes)
		}
	}
	for _, item := range slices.Backward(items) {
		var objects []string
		for _, ref := range item.Dropped {
			if !file.has(plan.RefOf(ref)) {
				objects = append(objects, ref.String())
			}
		}
		if len(objects) > 0 {
			p := pendingPrune{
				name: item.Name, dependsOn: item.DependsOn, intent: plan.ItemRemoval{ID: item.ID, OnlyDropped: true},
			}
			p.change = api.Change{
				Title:      "Delete the objects that manifest " + item.Name + " no longer has",
				Disruptive: true, OneWay: true,
			}
			add(fmt.Sprintf("from manifest %s: %s", item.Name, text.JoinFirst(objects, 50)), p, item.DroppedDeletes)
		}
	}

	gone := deletedSet{}
	for _, action := range a.Actions {
		gone.add(action.Deletes.Objects)
	}
	for _, p := range namespacesLast(prunes) {
		if len(p.deletions) == 0 && strings.HasPrefix(p.intent.ID, "manifest.") {
			title := "Drop objects of manifest " + p.name + " from the inventory only; none of them is deleted"
			p.change = api.Change{Title: title}
		}
		p.deletions = gone.pruneNamespaceContents(p.deletions)
		gone.add(p.deletions)
		if namespace, name, isRelease := plan.ParseReleaseID(p.intent.ID); isRelease && p.change.OneWay {
			gone[helmRevisionsRef(namespace, name)] = true
		}
		a.blockNeededDeletions(file, p.change.Title, p.deletions, false)
		a.Add(plan.RemoveItemAction(p.intent, p.change, p.deletions))
	}
}

// namespacesLast moves a removal that deletes a Namespace after those that delete objects in it, as far as dependsOn
// allows.
func namespacesLast(prunes []pendingPrune) []pendingPrune {
	for i, p := range slices.Backward(slices.Clone(prunes)) {
		namespaces := map[string]bool{}
		for _, d := range p.deletions {
			if d.ResourceRef == namespaceRef(d.Name) {
				namespaces[d.Name] = true
			}
		}
		inside := func(d api.Deletion) bool { return namespaces[d.Namespace] }
		place := i
		for j := i + 1; len(namespaces) > 0 && j < len(prunes) && !slices.Contains(p.dependsOn, prunes[j].name); j++ {
			if slices.ContainsFunc(prunes[j].deletions, inside) {
				place = j
			}
		}
		prunes = slices.Insert(slices.Delete(prunes, i, i+1), place, p)
	}
	return prunes
}
