package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/spec"
)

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
	// choices and leaving steer the upgrade.
	choices spec.UpgradeOptions
	leaving []string
}

// ForApply plans how to bring a cluster, or the lack of one, to a file.
func ForApply(request ApplyRequest, live Live) (*Plan, error) {
	p := &Plan{Cluster: live.Identity, Running: live.Running, NeedsLogin: live.Blind, fromFile: true}
	live.State = live.settled()
	a := &applying{
		Plan: p, ApplyRequest: request, live: live, target: cmp.Or(request.Spec.Version, live.Version),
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
	a.listHops()
	needsIdle := a.HasChanges()
	a.planItems()
	a.blockDataLoss(request.Waive)
	if err := a.planReach(); err != nil {
		return nil, err
	}

	// Kubernetes work need not wait for somebody else's change to the control plane, unless the file's version hangs on it.
	if !needsIdle && !slices.ContainsFunc(p.Running, func(op Operation) bool {
		return op.Part != ControlPlanePart || op.Type == "CREATING" || op.Version != "" && request.Spec.Version != 0
	}) {
		p.Running = nil
	}
	p.seal()
	return p, nil
}

// drop plans a removal if the run prunes, and otherwise only lists the thing.
func (a *applying) drop(what string, removal Action) {
	if !a.Prune {
		a.Dropped = append(a.Dropped, what)
		return
	}
	removal.OneWay = true
	a.add(removal)
}

// has is true if the plan so far has an action that passes any of the tests.
func (p *Plan) has(tests ...func(Action) bool) bool {
	return slices.ContainsFunc(tests, func(test func(Action) bool) bool { return slices.ContainsFunc(p.Actions, test) })
}

// removal is the action that deletes one of the things that EKS deletes in the background.
func removal(kind KindOf[Removal], intent Removal, change Change, qualifiers ...string) Action {
	return kind.New(intent.Resource, intent, change, qualifiers...).Deleting(deletesInAWS(intent.Resource))
}

func (a *applying) tag(target Resource, arn string, want, live map[string]string) {
	if fields := under("tags", compareMaps("", spec.Reshape[any](only(live, want)), spec.Reshape[any](only(want, want)))); len(fields) > 0 {
		change := Change{Title: "Tag " + target.String()}.With(fields, maxFields)
		a.add(TagResource.New(target, Tagging{ARN: arn, Tags: want}, change, string(target.Part)))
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
		state.Nodes = state.nodesWhere(func(n Node) bool { return n.Kind == ManagedNode || n.Kind == SelfManagedNode || n.Kind == HybridNode })
	}
	if err := a.addUpgrade(UpgradeRequest{Version: a.target, UpgradeOptions: a.choices, Progress: a.Progress}, state); err != nil {
		return err
	}
	if !a.hasMoves() && a.Progress.Began == 0 {
		a.Upgrade, a.hops = nil, nil
	}
	return nil
}

// onlyUpgrade is for a run in mid-upgrade, which keeps the rest of the plan that was approved.
func (p *Plan) onlyUpgrade() *Plan {
	rest := &Plan{Cluster: p.Cluster, Running: p.Running, Notes: p.Notes, Upgrade: p.Upgrade, hops: p.hops}
	rest.Findings = slices.DeleteFunc(p.Findings, func(f Finding) bool { return f.Stops() && f.Waiver == "" })
	rest.listHops()
	rest.seal()
	return rest
}
