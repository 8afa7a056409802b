package plan

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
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
	// VersionDoubts are blockers, unless an upgrade goes before the item: the new version may have the kind or field.
	VersionDoubts []Finding `json:"versionDoubts,omitempty"`
	// Kind is the kind of action that applies the item.
	Kind KindOf[ItemIntent] `json:"kind"`
	// Objects has the guard key of every object that the item has.
	Objects []string `json:"objects,omitempty"`
	// Names has, by key, the names of some of those that are new to the item. All of them would not fit in a payload.
	Names map[string]string `json:"names,omitempty"`
	// Changed names the objects that applying the item creates or changes, as far as they bear on a preflight.
	Changed []string `json:"changed,omitempty"`
	// Needs has the keys of what must exist for the item: its objects' Namespaces, or a patch's target.
	Needs []string `json:"needs,omitempty"`
	// Replaces is what goes though the item still has it, as with recreate, and what goes with that.
	Replaces []guard.Deletion `json:"replaces,omitempty"`
	// Deletes is what applying the item deletes by name, and Rules what it deletes by rule.
	Deletes []guard.Deletion `json:"deletes,omitempty"`
	Rules   []guard.Rule     `json:"rules,omitempty"`
	// TakesFrom are objects of the item that a release which eksflow did not install has now.
	TakesFrom []Owned `json:"takesFrom,omitempty"`
	// Dropped are the objects that a manifest once had, and DroppedDeletes what pruning them deletes, in a run that prunes.
	Dropped        []spec.ObjectRef `json:"dropped,omitempty"`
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
	anyChange := a.HasChanges() || slices.ContainsFunc(items, func(item ItemPlan) bool { return item.Change != nil })
	file := objectsOf(items)
	a.addItemFindings(items)
	a.blockSharedObjects(items, file)
	// waitsFor has, for each item, the actions that a dependent item must wait for.
	waitsFor := map[string][]string{}
	for _, item := range items {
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
		deletions, keep := file.spare(item.Deletes)
		deletions = goneBefore{}.discount(deletions)
		a.protect(file, change.Title, deletions, false)
		a.protect(file, change.Title, item.Replaces, true)
		intent := ItemIntent{Item: item.Item, Content: item.Content, Keep: keep, Take: a.planTaking(item)}
		action := kind.New(Resource{Part: ItemPart, Name: item.Name}, intent, *change)
		action.After, action.BeforeUpgrade = after, a.goesBeforeUpgrade(item)
		a.add(action.Deleting(NewDeletes(slices.Concat(deletions, item.Replaces), item.Rules...)))
		waitsFor[item.Name] = []string{action.ID}
	}
	a.planPrunes(items, file)
}

func (a *applying) goesBeforeUpgrade(item ItemPlan) bool {
	return item.BeforeUpgrade && a.live.Exists && a.target != a.live.Version
}

// addItemFindings adds the items' findings, and their doubts where nothing that goes before may lift them.
func (a *applying) addItemFindings(items []ItemPlan) {
	clusterChanges := a.has(InstallAddon.Is, InstallNetworkAddon.Is, ConfigureAddon.Is, ConfigureCluster.Is) ||
		slices.ContainsFunc(items, func(item ItemPlan) bool { return a.goesBeforeUpgrade(item) && item.Change != nil })
	// unsettled are the items that change, or come after something that does.
	unsettled := map[string]bool{}
	for _, item := range items {
		before := a.goesBeforeUpgrade(item)
		mayBeLifted := clusterChanges && !before || slices.ContainsFunc(item.DependsOn, func(name string) bool { return unsettled[name] })
		unsettled[item.Name] = mayBeLifted || item.Change != nil
		a.Findings = append(a.Findings, item.Findings...)
		if !mayBeLifted {
			a.Findings = append(a.Findings, item.Doubts...)
		}
		for _, doubt := range item.VersionDoubts {
			if a.target != a.live.Version && !before {
				doubt.Severity, doubt.Fix = Warning, fmt.Sprintf("%s, unless Kubernetes %s has it", doubt.Fix, a.target)
			}
			a.Findings = append(a.Findings, doubt)
		}
	}
}

// planTaking lets an item take objects from a release of the file, and from no other.
func (a *applying) planTaking(item ItemPlan) (take []guard.Ref) {
	for _, owned := range item.TakesFrom {
		if slices.ContainsFunc(a.Items, func(other ItemPlan) bool { return other.ID == owned.Release }) {
			take = append(take, owned.Object)
			continue
		}
		namespace, name, _ := releaseOf(owned.Release)
		a.find(Blocker, CheckObjectOwner, owned.Object.String(), "take it out of "+item.Name+", or add that release to the file without it",
			"it belongs to release %s/%s, which is not in the file", namespace, name)
	}
	return take
}
