// Package plan plans the changes that make a cluster match its file, and imports a cluster as a file. It makes no calls.
package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/spec"
)

// ApplyRequest is a cluster file without the content of its items, which are planned separately.
type ApplyRequest struct {
	Spec  spec.Cluster `json:"spec"`
	Items []ItemPlan   `json:"items,omitempty"`
	Prune bool         `json:"prune,omitempty"`
	spec.Manner
	Progress Progress `json:"progress,omitzero"`
}

// applyPlanner holds the state of planning one apply.
type applyPlanner struct {
	*Plan
	ApplyRequest
	live Live
	// target is the version that the cluster ends on.
	target spec.Version
	// choices are the file's versions, as options for the upgrade planner.
	choices spec.UpgradeOptions
	// leaving has the node groups and add-ons that the plan replaces or prunes.
	leaving []Resource
	draft   Draft
}

// ForApply plans the changes that make a cluster match its file. It creates the cluster if there is none.
func ForApply(request ApplyRequest, live Live) (*Plan, error) {
	p := &Plan{Cluster: live.Identity, Running: live.Running, NeedsLogin: live.Blind, FromFile: true}
	live.State = live.AfterOperations()
	a := &applyPlanner{
		Plan: p, ApplyRequest: request, live: live, target: cmp.Or(request.Spec.Version, live.Version),
		choices: spec.UpgradeOptions{Manner: request.Manner, Addons: map[string]spec.AddonChoice{}, NodeGroups: map[string]spec.NodeGroupChoice{}},
	}
	if err := a.checkCreatable(); err != nil {
		return nil, err
	}
	a.planCluster()
	a.planAccessEntries()
	a.planMappings()
	a.planPodIdentities()
	a.planNodeGroups()
	a.planFargateProfiles()
	a.planNewAddons()
	if err := a.planVersions(); err != nil {
		return nil, err
	}
	a.planAddonChanges()
	if request.Progress.Began != 0 {
		return a.upgradeOnlyPlan(), nil
	}
	a.draft.AddTo(p)
	needsIdle := a.HasChanges()
	a.planItems()
	a.blockDataLoss()
	if err := a.planPreflightScopes(); err != nil {
		return nil, err
	}

	// Kubernetes-only work need not wait for someone else's control plane update, unless the file's version depends on
	// it.
	if !needsIdle && !slices.ContainsFunc(p.Running, func(op Operation) bool {
		return op.Part != ControlPlanePart || op.Type == "CREATING" || op.Version != "" && request.Spec.Version != 0
	}) {
		p.Running = nil
	}
	p.Finalize()
	return p, nil
}

// pruneOrList adds a removal if the run prunes, and otherwise only lists the resource as dropped.
func (a *applyPlanner) pruneOrList(what string, removal Action) {
	if !a.Prune {
		a.Dropped = append(a.Dropped, what)
		return
	}
	removal.OneWay = true
	a.Add(removal)
}

func (a *applyPlanner) planTags(target Resource, arn string, want, live map[string]string) {
	if fields := DiffTags(want, live); len(fields) > 0 {
		change := Change{Title: "Tag " + target.String()}.With(fields, MaxFields)
		a.Add(TagResource.New(target, Tagging{ARN: arn, Tags: want}, change, string(target.Part)))
	}
}

// planVersions delegates version changes to the upgrade planner. If the cluster's version stays the same, that planner
// sees only the node groups and add-ons that the file names.
func (a *applyPlanner) planVersions() error {
	if !a.live.Exists {
		return nil
	}
	state := a.live.State
	moving := a.target != cmp.Or(a.Progress.Began, a.live.Version)
	state.NodeGroups = slices.DeleteFunc(slices.Clone(state.NodeGroups), func(g NodeGroup) bool {
		_, named := a.choices.NodeGroups[g.Name]
		if !named && !moving && g.Version < a.target && !slices.Contains(a.leaving, Resource{Part: NodeGroupPart, Name: g.Name}) {
			a.Findingf(Warning, CheckSkew, "node group "+g.Name, "add it, or run eksflow upgrade", "it is not in the file, so kubelets stay on %s", g.Version)
		}
		return !named && !moving
	})
	state.Addons = slices.DeleteFunc(slices.Clone(state.Addons), func(addon Addon) bool {
		_, named := a.choices.Addons[addon.Name]
		return !named && (!moving || slices.Contains(a.leaving, Resource{Part: AddonPart, Name: addon.Name}))
	})
	if !moving {
		// A file does not describe other nodes, so they are replaced only when its version changes.
		state.Nodes = state.NodesWhere(func(n Node) bool { return n.Kind == ManagedNode || n.Kind == SelfManagedNode || n.Kind == HybridNode })
	}
	request := UpgradeRequest{Version: a.target, UpgradeOptions: a.choices, Progress: a.Progress}
	draft, err := NewDraft(a.Plan, request, state, a.leaving)
	if err != nil {
		return err
	}
	if draft.HasWork() || a.Progress.Began != 0 {
		a.draft = draft
	} else {
		a.Upgrade = nil
	}
	return nil
}

// upgradeOnlyPlan returns a plan with only the hops. A run in mid-upgrade keeps the rest of its approved plan.
func (a *applyPlanner) upgradeOnlyPlan() *Plan {
	rest := &Plan{Cluster: a.Cluster, Running: a.Running, Notes: a.Notes, Upgrade: a.Upgrade, FromFile: true}
	rest.Findings = slices.DeleteFunc(a.Findings, func(f Finding) bool { return f.Stops() && f.Waiver == "" })
	a.draft.AddTo(rest)
	rest.Finalize()
	return rest
}
