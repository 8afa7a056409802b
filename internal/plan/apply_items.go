package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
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
	// Kind is the kind of action that applies the item.
	Kind KindOf[ItemIntent] `json:"kind"`
	// Objects has the guard key of every object that the item has.
	Objects []string `json:"objects,omitempty"`
	// Deletes is what applying the item deletes by name, and Rules what it deletes by rule.
	Deletes []guard.Deletion `json:"deletes,omitempty"`
	Rules   []guard.Rule     `json:"rules,omitempty"`
	// TakesFrom are objects of the item that a release which eksflow did not install has now.
	TakesFrom []Owned `json:"takesFrom,omitempty"`
	// Dropped are the objects that a manifest once had, and DroppedDeletes what pruning them deletes.
	Dropped        []guard.Ref      `json:"dropped,omitempty"`
	DroppedDeletes []guard.Deletion `json:"droppedDeletes,omitempty"`
}

// Owned is an object, and the inventory ID of the release that has it.
type Owned struct {
	Object  guard.Ref `json:"object"`
	Release string    `json:"release"`
}

// ItemIntent applies one manifest, patch or release of the request.
type ItemIntent struct {
	spec.Item
	// Content is a digest of all that the item says and downloads.
	Content string `json:"content,omitempty"`
	// Keep are objects that the item gives up, and another item of the file has.
	Keep []guard.Ref `json:"keep,omitempty"`
	// Take are objects that the item takes from an adopted release of the file.
	Take []guard.Ref `json:"take,omitempty"`
}

// ItemRemoval removes a recorded item, or only the objects that it has dropped.
type ItemRemoval struct {
	ID          string `json:"id"`
	OnlyDropped bool   `json:"onlyDropped,omitempty"`
	// KeepNamespaces is for a teardown, where deleting one would only set off other people's finalizers.
	KeepNamespaces bool `json:"keepNamespaces,omitempty"`
	// Keep are objects of the item that must stay.
	Keep []guard.Ref `json:"keep,omitempty"`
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
	anyChange := a.HasChanges() || slices.ContainsFunc(items, func(item ItemPlan) bool { return item.Change != nil })
	clusterChanges := a.Upgrade != nil || a.has(InstallAddon.Is, InstallNetworkAddon.Is, ConfigureCluster.Is)
	wanted := objectsOf(items)
	// unsettled are the items that change, or come after something that does.
	unsettled := map[string]bool{}
	// waitsFor has, for each item, the actions that a dependent item must wait for.
	waitsFor := map[string][]string{}
	for _, item := range items {
		before := upgrading && item.BeforeUpgrade
		groundMoves := clusterChanges && !before || slices.ContainsFunc(item.DependsOn, func(name string) bool { return unsettled[name] })
		unsettled[item.Name] = groundMoves || item.Change != nil
		a.Findings = append(a.Findings, item.Findings...)
		if !groundMoves {
			a.Findings = append(a.Findings, item.Doubts...)
		}
		var after []string
		for _, name := range item.DependsOn {
			after = append(after, waitsFor[name]...)
		}
		after = distinct(after)

		kind, change := item.Kind, item.Change
		if change == nil && anyChange && item.Recheck != "" {
			kind, change = RecheckPatch, &Change{Title: item.Recheck}
		}
		if change == nil {
			waitsFor[item.Name] = after
			continue
		}
		deletions, keep := wanted.spare(item.Deletes)
		intent := ItemIntent{Item: item.Item, Content: item.Content, Keep: keep, Take: a.planTaking(item)}
		action := kind.New(Resource{Part: ItemPart, Name: item.Name}, intent, *change)
		action.After, action.BeforeUpgrade = after, before
		a.add(action.Deleting(NewDeletes(deletions, item.Rules...)))
		waitsFor[item.Name] = []string{action.ID}
	}
	a.planDroppedItems(items, wanted)
}

// planTaking lets an item take objects from a release of the file, and from no other.
func (a *applying) planTaking(item ItemPlan) (take []guard.Ref) {
	for _, owned := range item.TakesFrom {
		if slices.ContainsFunc(a.Items, func(other ItemPlan) bool { return other.ID == owned.Release }) {
			take = append(take, owned.Object)
			continue
		}
		release := strings.Replace(strings.TrimPrefix(owned.Release, "release."), ".", "/", 1)
		a.find(Blocker, "object-owner", owned.Object.String(), "take it out of "+item.Name+", or add that release to the file without it",
			"it belongs to release %s, which is not in the file", release)
	}
	return take
}

// wantedObjects has the guard key of every object that the file has.
type wantedObjects map[string]bool

func objectsOf(items []ItemPlan) wantedObjects {
	wanted := wantedObjects{}
	for _, item := range items {
		for _, key := range item.Objects {
			wanted[key] = true
		}
	}
	return wanted
}

// spare takes what the file still has out of some deletions, with all that would have gone with it.
func (w wantedObjects) spare(all []guard.Deletion) (deletions []guard.Deletion, keep []guard.Ref) {
	spared := map[string]bool{}
	for _, d := range all {
		switch {
		case d.Via == "" && w[d.Key()]:
			spared[d.String()] = true
			keep = append(keep, d.Ref)
		case !spared[d.Via]:
			deletions = append(deletions, d)
		}
	}
	return deletions, keep
}

func (a *applying) planDroppedItems(items []ItemPlan, wanted wantedObjects) {
	for _, record := range InRemovalOrder(a.live.Records) {
		if !slices.ContainsFunc(items, func(item ItemPlan) bool { return item.ID == record.ID }) {
			kind, _, _ := strings.Cut(record.ID, ".")
			deletions, keep := wanted.spare(record.Deletes)
			change := Change{Title: record.Removal, Disruptive: true}
			a.drop(kind+" "+record.Name, itemRemoval(ItemRemoval{ID: record.ID, Keep: keep}, change, deletions))
		}
	}
	for _, item := range slices.Backward(items) {
		if len(item.Dropped) == 0 {
			continue
		}
		var objects []string
		for _, ref := range item.Dropped {
			objects = append(objects, ref.String())
		}
		deletions, keep := wanted.spare(item.DroppedDeletes)
		change := Change{Title: "Delete the objects that manifest " + item.Name + " no longer has", Disruptive: true}
		a.drop(fmt.Sprintf("from manifest %s: %s", item.Name, text.Some(objects, 50)),
			itemRemoval(ItemRemoval{ID: item.ID, OnlyDropped: true, Keep: keep}, change, deletions))
	}
}

// itemRemoval is the action that removes a recorded item, or what it has dropped.
func itemRemoval(intent ItemRemoval, change Change, deletions []guard.Deletion) Action {
	rules := []guard.Rule{guard.Records}
	if strings.HasPrefix(intent.ID, "release.") {
		rules = append(rules, guard.Hooks)
	}
	return RemoveItem.New(Resource{Part: ItemPart, Name: intent.ID}, intent, change).Deleting(NewDeletes(deletions, rules...))
}
