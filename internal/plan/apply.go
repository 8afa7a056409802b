package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/spec"
)

// Task is one step, and what its activity is given.
type Task[T any] struct {
	Title string `json:"title"`
	Want  T      `json:"want"`
}

// Apply is the work of an apply, in the order of its fields. The plan's Upgrade goes after Before.
type Apply struct {
	Create        []Task[NewCluster]       `json:"create,omitempty"`
	EnableEntries []Task[spec.Settings]    `json:"enableEntries,omitempty"`
	Entries       []Task[spec.AccessEntry] `json:"entries,omitempty"`
	// Login is set where the run has yet to get into Kubernetes.
	Login bool `json:"login,omitempty"`

	Settings      []Task[spec.Settings]    `json:"settings,omitempty"`
	Mappings      []Task[[]spec.Mapping]   `json:"mappings,omitempty"`
	APIOnly       []Task[Migration]        `json:"apiOnly,omitempty"`
	PodIdentities []Task[spec.PodIdentity] `json:"podIdentities,omitempty"`
	Before        []ItemTask               `json:"before,omitempty"`

	// Discard is what an earlier run failed to create, and is in the way.
	Discard       []Task[Removal]             `json:"discard,omitempty"`
	NetworkAddons []Task[spec.Addon]          `json:"networkAddons,omitempty"`
	Profiles      []Task[spec.FargateProfile] `json:"profiles,omitempty"`
	NewGroups     []Task[NewGroup]            `json:"newGroups,omitempty"`
	Groups        []Task[spec.NodeGroup]      `json:"groups,omitempty"`
	CoreDNS       []Task[struct{}]            `json:"coreDns,omitempty"`
	Addons        []Task[spec.Addon]          `json:"addons,omitempty"`
	Configure     []Move                      `json:"configure,omitempty"`
	Tags          []Task[Tagging]             `json:"tags,omitempty"`
	Items         []ItemTask                  `json:"items,omitempty"`

	RemoveItems         []Task[ItemRemoval] `json:"removeItems,omitempty"`
	Retire              []Task[Retirement]  `json:"retire,omitempty"`
	Remove              []Task[Removal]     `json:"remove,omitempty"`
	RemovePodIdentities []Task[string]      `json:"removePodIdentities,omitempty"`
	RemoveMappings      []Task[[]string]    `json:"removeMappings,omitempty"`
	RemoveEntries       []Task[string]      `json:"removeEntries,omitempty"`
	// Last may cut the worker off from Kubernetes.
	Last []Task[spec.Settings] `json:"last,omitempty"`
}

// Tagging adds tags to a resource.
type Tagging struct {
	ARN  string            `json:"arn"`
	Tags map[string]string `json:"tags"`
}

// Removal deletes one of the things that EKS deletes in the background.
type Removal struct {
	Resource
	// Preserve leaves an add-on's objects in the cluster.
	Preserve bool `json:"preserve,omitempty"`
}

// ApplyRequest is a file, less the content of its items, which have been planned one by one.
type ApplyRequest struct {
	Spec  spec.Cluster `json:"spec"`
	Items []ItemPlan   `json:"items,omitempty"`
	Prune bool         `json:"prune,omitempty"`
	spec.Manner
	Progress Progress `json:"progress,omitzero"`
}

// applying is one call of ForApply.
type applying struct {
	*Plan
	ApplyRequest
	live Live
	// target is the version that the cluster ends on.
	target spec.Version
	// changes has each planned step by its title, until they are put in order.
	changes map[string]Change
	// choices and leaving steer the upgrade.
	choices spec.UpgradeOptions
	leaving []string
}

// ForApply plans how to bring a cluster, or the lack of one, to a file.
func ForApply(request ApplyRequest, live Live) (*Plan, error) {
	p := &Plan{Cluster: live.Identity, Running: live.Running, Apply: &Apply{Login: live.Blind}}
	live.State = live.settled()
	a := &applying{
		Plan: p, ApplyRequest: request, live: live, target: cmp.Or(request.Spec.Version, live.Version), changes: map[string]Change{},
		choices: spec.UpgradeOptions{Manner: request.Manner, Addons: map[string]spec.AddonChoice{}, NodeGroups: map[string]spec.NodeGroupChoice{}},
	}
	if err := a.checkCreatable(); err != nil {
		return nil, err
	}
	a.planCluster()
	a.planEntries()
	a.planMappings()
	a.planPodIdentities()
	a.planGroups()
	a.planProfiles()
	a.planNewAddons()
	if err := a.planVersions(); err != nil {
		return nil, err
	}
	a.planAddonChanges()
	if request.Progress.Began != 0 {
		return p.onlyUpgrade(), nil
	}
	needsIdle := len(a.changes) > 0 || a.Upgrade != nil
	a.planItems()
	a.list()

	// Kubernetes work need not wait for somebody else's change to the control plane, unless the file's version hangs on it.
	if !needsIdle && !slices.ContainsFunc(p.Running, func(op Operation) bool {
		return op.Part != ControlPlanePart || op.Type == "CREATING" || op.Version != "" && request.Spec.Version != 0
	}) {
		p.Running = nil
	}
	p.seal()
	return p, nil
}

// task plans a step.
func task[T any](a *applying, stage *[]Task[T], change Change, fields []Field, want T) {
	a.changes[change.Title] = change.With(fields, maxFields)
	*stage = append(*stage, Task[T]{Title: change.Title, Want: want})
}

// drop plans a removal if the run prunes, and otherwise only lists the thing.
func drop[T any](a *applying, stage *[]Task[T], what string, change Change, want T) {
	if !a.Prune {
		a.Dropped = append(a.Dropped, what)
		return
	}
	change.OneWay = true
	task(a, stage, change, nil, want)
}

func titlesOf[T any](tasks []Task[T]) (titles []string) {
	for _, t := range tasks {
		titles = append(titles, t.Title)
	}
	return titles
}

// list puts the changes in the order of Apply's fields.
func (a *applying) list() {
	add := func(stages ...[]string) {
		for _, title := range slices.Concat(stages...) {
			if change, planned := a.changes[title]; planned {
				a.Changes = append(a.Changes, change)
			}
		}
	}
	w := a.Apply
	add(titlesOf(w.Create), titlesOf(w.EnableEntries), titlesOf(w.Entries), titlesOf(w.Settings), titlesOf(w.Mappings), titlesOf(w.APIOnly),
		titlesOf(w.PodIdentities), itemTitles(w.Before))
	if a.Upgrade != nil {
		a.listMoves(a.Upgrade.Moves())
	}
	add(titlesOf(w.Discard), titlesOf(w.NetworkAddons), titlesOf(w.Profiles), titlesOf(w.NewGroups), titlesOf(w.Groups), titlesOf(w.CoreDNS), titlesOf(w.Addons))
	for _, move := range w.Configure {
		add([]string{move.Title()})
	}
	add(titlesOf(w.Tags), itemTitles(w.Items), titlesOf(w.RemoveItems), titlesOf(w.Retire), titlesOf(w.Remove),
		titlesOf(w.RemovePodIdentities), titlesOf(w.RemoveMappings), titlesOf(w.RemoveEntries), titlesOf(w.Last))
}

func (a *applying) tag(what, arn string, want, live map[string]string) {
	if fields := under("tags", Compare("", spec.Reshape[any](only(live, want)), spec.Reshape[any](only(want, want)))); len(fields) > 0 {
		task(a, &a.Apply.Tags, Change{Title: "Tag " + what}, fields, Tagging{ARN: arn, Tags: want})
	}
}

// only keeps the tags whose keys are in keys.
func only(tags, keys map[string]string) map[string]string {
	kept := map[string]string{}
	for key := range keys {
		if value, ok := tags[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

// planVersions hands versions to the planner that upgrade uses. With no new
// version, it is shown only what the file names.
func (a *applying) planVersions() error {
	if !a.live.Exists {
		return nil
	}
	state, moving := a.live.State, a.target != cmp.Or(a.Progress.Began, a.live.Version)
	state.NodeGroups = slices.DeleteFunc(slices.Clone(state.NodeGroups), func(g NodeGroup) bool {
		_, named := a.choices.NodeGroups[g.Name]
		if !named && !moving && g.Version < a.target && !slices.Contains(a.leaving, g.Name) {
			a.find(Warning, CheckSkew, "node group "+g.Name, "add it, or run eksflow upgrade", "it is not in the file, so kubelets stay on %s", g.Version)
		}
		return !named && !moving
	})
	for i, group := range state.NodeGroups {
		state.NodeGroups[i].leaving = slices.Contains(a.leaving, group.Name)
	}
	state.Addons = slices.DeleteFunc(slices.Clone(state.Addons), func(addon Addon) bool {
		_, named := a.choices.Addons[addon.Name]
		return !named && (!moving || slices.Contains(a.leaving, "add-on "+addon.Name))
	})
	if !moving {
		// A file says nothing of other nodes, so they move only with its version.
		state.Nodes = state.nodesWhere(func(n Node) bool { return n.Kind == ManagedNode || n.Kind == SelfManagedNode })
	}
	if err := a.addUpgrade(UpgradeRequest{Version: a.target, UpgradeOptions: a.choices, Progress: a.Progress}, state); err != nil {
		return err
	}
	if len(a.Upgrade.Moves()) == 0 && a.Progress.Began == 0 {
		a.Upgrade = nil
	}
	return nil
}

// onlyUpgrade is for a run in mid-upgrade, which keeps the rest of the plan that was approved.
func (p *Plan) onlyUpgrade() *Plan {
	rest := &Plan{Cluster: p.Cluster, Running: p.Running, Notes: p.Notes, Upgrade: p.Upgrade}
	rest.Findings = slices.DeleteFunc(p.Findings, func(f Finding) bool { return f.Stops() && f.Waiver == "" })
	rest.listMoves(p.Upgrade.Moves())
	rest.seal()
	return rest
}
