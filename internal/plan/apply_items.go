package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// ItemPlan is what a look at one manifest, patch or release found.
type ItemPlan struct {
	spec.Item
	// ID is the item's record in the inventory.
	ID string `json:"id"`
	// Change is nil if the cluster has the item as it should be.
	Change *Change `json:"change,omitempty"`
	// Content pins what was downloaded.
	Content string `json:"content,omitempty"`
	// Recheck is the title of a step for an item that other steps may undo.
	Recheck  string    `json:"recheck,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	// Doubts are blockers, unless something that goes before the item changes and may lift them.
	Doubts []Finding `json:"doubts,omitempty"`
	// Dropped removes the objects that a manifest once had.
	Dropped *Change `json:"dropped,omitempty"`
}

// ItemTask is an item in the order of dependencies. With no title, it only passes that order on.
type ItemTask struct {
	Title     string   `json:"title,omitempty"`
	Name      string   `json:"name"`
	DependsOn []string `json:"dependsOn,omitempty"`
	Content   string   `json:"content,omitempty"`
}

// ItemRemoval removes a recorded item, or only the objects that it has dropped.
type ItemRemoval struct {
	ID          string `json:"id"`
	OnlyDropped bool   `json:"onlyDropped,omitempty"`
	// KeepNamespaces is for a teardown, where deleting one would only set off other people's finalizers.
	KeepNamespaces bool `json:"keepNamespaces,omitempty"`
}

func itemTitles(tasks []ItemTask) (titles []string) {
	for _, t := range tasks {
		titles = append(titles, t.Title)
	}
	return titles
}

// inDependencyOrder keeps the given order where dependencies allow. It ignores unknown names and survives cycles.
func inDependencyOrder[T any](items []T, nameAndNeeds func(T) (string, []string)) []T {
	byName := map[string][]int{}
	for i, item := range items {
		name, _ := nameAndNeeds(item)
		byName[name] = append(byName[name], i)
	}
	var ordered []T
	seen := make([]bool, len(items))
	var visit func(int)
	visit = func(i int) {
		if seen[i] {
			return
		}
		seen[i] = true
		_, needs := nameAndNeeds(items[i])
		for _, name := range needs {
			for _, needed := range byName[name] {
				visit(needed)
			}
		}
		ordered = append(ordered, items[i])
	}
	for i := range items {
		visit(i)
	}
	return ordered
}

// InRemovalOrder puts every item before those that it depends on.
func InRemovalOrder(records []Recorded) []Recorded {
	ordered := inDependencyOrder(records, func(r Recorded) (string, []string) { return r.Name, r.DependsOn })
	slices.Reverse(ordered)
	return ordered
}

func (a *applying) planItems() {
	items := inDependencyOrder(a.Items, func(item ItemPlan) (string, []string) { return item.Name, item.DependsOn })
	upgrading := a.live.Exists && a.target != a.live.Version
	anyChange := len(a.changes) > 0 || a.Upgrade != nil || slices.ContainsFunc(items, func(item ItemPlan) bool { return item.Change != nil })
	// unsettled are the items that change, or come after something that does.
	unsettled := map[string]bool{}
	for _, item := range items {
		stage, groundMoves := &a.Apply.Items, a.Upgrade != nil || len(a.Apply.Addons)+len(a.Apply.NetworkAddons)+len(a.Apply.Settings) > 0
		if upgrading && item.BeforeUpgrade {
			stage, groundMoves = &a.Apply.Before, false
		}
		groundMoves = groundMoves || slices.ContainsFunc(item.DependsOn, func(name string) bool { return unsettled[name] })
		unsettled[item.Name] = groundMoves || item.Change != nil
		a.Findings = append(a.Findings, item.Findings...)
		if !groundMoves {
			a.Findings = append(a.Findings, item.Doubts...)
		}
		step := ItemTask{Name: item.Name, DependsOn: item.DependsOn, Content: item.Content}
		if item.Change != nil {
			step.Title = item.Change.Title
			a.changes[step.Title] = *item.Change
		} else if anyChange {
			step.Title = item.Recheck
		}
		*stage = append(*stage, step)
	}
	a.planDroppedItems(items)
}

func (a *applying) planDroppedItems(items []ItemPlan) {
	for _, record := range InRemovalOrder(a.live.Records) {
		if !slices.ContainsFunc(items, func(item ItemPlan) bool { return item.ID == record.ID }) {
			kind, _, _ := strings.Cut(record.ID, ".")
			drop(a, &a.Apply.RemoveItems, kind+" "+record.Name, Change{Title: record.Removal, Disruptive: true}, ItemRemoval{ID: record.ID})
		}
	}
	for _, item := range slices.Backward(items) {
		if item.Dropped == nil {
			continue
		}
		var objects []string
		for _, f := range item.Dropped.Fields {
			objects = append(objects, f.Path)
		}
		if item.Dropped.More > 0 {
			objects = append(objects, text.Count(item.Dropped.More, "other object"))
		}
		drop(a, &a.Apply.RemoveItems, fmt.Sprintf("from manifest %s: %s", item.Name, strings.Join(objects, ", ")), *item.Dropped, ItemRemoval{ID: item.ID, OnlyDropped: true})
	}
}
