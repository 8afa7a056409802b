package apply

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// ItemPlan is the result of planning one manifest, patch or release.
type ItemPlan struct {
	api.Item
	// ID is the item's record in the inventory.
	ID string `json:"id"`
	// Change is nil if the item is up to date.
	Change *api.Change `json:"change,omitempty"`
	// Content pins what was downloaded.
	Content string `json:"content,omitempty"`
	// Recheck is the title of a step that checks the item again, since other steps may undo it.
	Recheck  string        `json:"recheck,omitempty"`
	Findings []api.Finding `json:"findings,omitempty"`
	// ConditionalBlockers are blockers, unless an earlier step changes something and so may fix them.
	ConditionalBlockers []api.Finding `json:"doubts,omitempty"`
	// VersionBlockers are blockers, unless an upgrade runs before the item: the new version may have the kind or field.
	VersionBlockers []api.Finding `json:"versionDoubts,omitempty"`
	// Kind is the kind of action that applies the item.
	Kind plan.KindOf[plan.ItemIntent] `json:"kind"`
	// Objects has the guard key of every object that the item has.
	Objects []string `json:"objects,omitempty"`
	// Names maps the keys of some of the item's new objects to their names. All the names would not fit in a payload.
	Names map[string]string `json:"names,omitempty"`
	// Changed names the objects that applying the item creates or changes, if they matter to the preflight.
	Changed []string `json:"changed,omitempty"`
	// Needs has the keys of what must exist for the item: its objects' Namespaces, or a patch's target.
	Needs []string `json:"needs,omitempty"`
	// Replaces lists the objects that are deleted and recreated, and their cascades.
	Replaces []api.Deletion `json:"replaces,omitempty"`
	// Deletes is what applying the item deletes by name, and Rules what it deletes by rule.
	Deletes []api.Deletion   `json:"deletes,omitempty"`
	Rules   []api.DeleteRule `json:"rules,omitempty"`
	// TakesFrom lists the item's objects that now belong to a release that eksflow did not install.
	TakesFrom []ReleaseObject `json:"takesFrom,omitempty"`
	// Dropped are the objects that a manifest once had, and DroppedDeletes what pruning them deletes,
	// in a run that prunes.
	Dropped        []api.ObjectRef `json:"dropped,omitempty"`
	DroppedDeletes []api.Deletion  `json:"droppedDeletes,omitempty"`
}

// ReleaseObject is an object, and the inventory ID of the release that has it.
type ReleaseObject struct {
	Object  api.ResourceRef `json:"object"`
	Release string          `json:"release"`
}

func (a *planner) planItems() {
	items := plan.InDependencyOrder(a.Items, func(item ItemPlan) (string, []string) {
		return item.Name, item.DependsOn
	})
	anyChange := a.HasChanges() || slices.ContainsFunc(items, func(item ItemPlan) bool { return item.Change != nil })
	file := indexObjects(items)
	a.addItemFindings(items)
	a.blockSharedObjects(items, file)
	// waitsFor has, for each item, the actions that a dependent item must wait for.
	waitsFor := map[string][]string{}
	for _, item := range items {
		var after []string
		for _, name := range item.DependsOn {
			after = append(after, waitsFor[name]...)
		}
		after = plan.SortedUnique(after)

		kind, change := item.Kind, item.Change
		if change == nil && anyChange && item.Recheck != "" {
			kind = plan.RecheckPatch
			change = &api.Change{Title: item.Recheck}
		}
		if change == nil {
			waitsFor[item.Name] = after
			continue
		}
		if a.movesInHops(item) {
			change = &api.Change{
				Title: "Match " + item.Name + " to the file, after its moves", Disruptive: true,
				Fields: change.Fields, More: change.More,
			}
		}
		deletions, keep := file.excludeOwned(item.Deletes)
		deletions = deletedSet{}.pruneNamespaceContents(deletions)
		a.blockNeededDeletions(file, change.Title, deletions, false)
		a.blockNeededDeletions(file, change.Title, item.Replaces, true)
		intent := plan.ItemIntent{Item: item.Item, Content: item.Content, Keep: keep, Take: a.planTakeover(item)}
		action := kind.New(api.Resource{Kind: api.ResourceItem, Name: item.Name}, intent, *change)
		action.After = after
		action.BeforeUpgrade = a.goesBeforeUpgrade(item)
		a.Add(plan.WithDeletes(action, plan.NewDeletes(slices.Concat(deletions, item.Replaces), item.Rules...)))
		waitsFor[item.Name] = []string{action.ID}
	}
	a.planPrunes(items, file)
}

// movesInHops reports whether an item is a release that the hops take to its version.
func (a *planner) movesInHops(item ItemPlan) bool {
	namespace, name, isRelease := plan.ParseReleaseID(item.ID)
	return isRelease && a.HasAction(func(action api.Action) bool {
		return plan.MoveRelease.Is(action) && action.Target.Name == namespace+"/"+name
	})
}

func (a *planner) goesBeforeUpgrade(item ItemPlan) bool {
	return item.BeforeUpgrade && a.live.Exists && a.target != a.live.Version
}

// addItemFindings adds the items' findings, and their conditional blockers if no earlier step may fix them.
func (a *planner) addItemFindings(items []ItemPlan) {
	clusterChanges := a.HasAction(plan.InstallAddon.Is, plan.InstallNetworkAddon.Is, plan.ConfigureAddon.Is,
		plan.ConfigureCluster.Is) ||
		slices.ContainsFunc(items, func(item ItemPlan) bool { return a.goesBeforeUpgrade(item) && item.Change != nil })
	// changing has the items that change, or depend on something that does.
	changing := map[string]bool{}
	for _, item := range items {
		before := a.goesBeforeUpgrade(item)
		mayBeFixed := clusterChanges && !before || slices.ContainsFunc(item.DependsOn, func(name string) bool {
			return changing[name]
		})
		changing[item.Name] = mayBeFixed || item.Change != nil
		a.Findings = append(a.Findings, item.Findings...)
		if !mayBeFixed {
			a.Findings = append(a.Findings, item.ConditionalBlockers...)
		}
		for _, blocker := range item.VersionBlockers {
			if a.target != a.live.Version && !before {
				blocker.Severity = api.SeverityWarning
				blocker.Fix = fmt.Sprintf("%s, unless Kubernetes %s has it", blocker.Fix, a.target)
			}
			a.Findings = append(a.Findings, blocker)
		}
	}
}

// planTakeover returns the objects that an item takes over from releases in the file, and adds a blocker for any other
// release's.
func (a *planner) planTakeover(item ItemPlan) (take []api.ResourceRef) {
	for _, owned := range item.TakesFrom {
		if slices.ContainsFunc(a.Items, func(other ItemPlan) bool { return other.ID == owned.Release }) {
			take = append(take, owned.Object)
			continue
		}
		namespace, name, _ := plan.ParseReleaseID(owned.Release)
		a.Findingf(api.SeverityBlocker, CheckObjectOwner, owned.Object.String(),
			"take it out of "+item.Name+", or add that release to the file without it",
			"it belongs to release %s/%s, which is not in the file", namespace, name)
	}
	return take
}
