// Package apply plans the changes that make a cluster match its file, and imports a cluster as a file.
// It makes no calls.
package apply

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

// Request is a cluster file without the content of its items, which are planned separately. It keeps the
// releases that move in hops.
type Request struct {
	Spec  api.Cluster `json:"spec"`
	Items []ItemPlan  `json:"items,omitempty"`
	Prune bool        `json:"prune,omitempty"`
	api.UpgradeStrategy
	Progress upgrade.Progress `json:"progress,omitzero"`
}

// UpgradeRequest returns the request for the hops, without the file's choices of add-ons and node groups.
func (r Request) UpgradeRequest() upgrade.Request {
	return upgrade.Request{
		Version: r.Spec.Version, Progress: r.Progress, OptionalReleases: true,
		UpgradeOptions: api.UpgradeOptions{UpgradeStrategy: r.UpgradeStrategy, Releases: r.Spec.Releases},
	}
}

// planner holds the state of planning one apply.
type planner struct {
	*plan.Plan
	Request
	// live is the cluster as it will be once its running operations succeed, since the run waits for them.
	live plan.Live
	// observed is the cluster as it is now. It has the node groups that EKS is deleting, whose roles are still in use.
	observed plan.Live
	// target is the version that the cluster ends on.
	target api.Version
	// choices are the file's versions, as options for the upgrade planner.
	choices api.UpgradeOptions
	// pinnedReleases has the file's releaseVersion for each existing node group.
	pinnedReleases map[string]string
	// leaving has the node groups and add-ons that the plan replaces or prunes.
	leaving []api.Resource
	draft   upgrade.Draft
	// zones are those of the file's network, and roles those that it has eksflow create.
	zones []string
	roles []fileRole
	// needsProvider is set if one of those roles trusts service accounts.
	needsProvider bool
}

// Plan plans the changes that make a cluster match its file. It creates the cluster if there is none.
func Plan(request Request, observed plan.Live) (*plan.Plan, error) {
	p := plan.New(observed.Identity, observed.Running)
	p.NeedsLogin = observed.NoKubeAccess
	p.FromFile = true
	live := observed
	live.State = observed.AfterOperations()
	a := &planner{
		Plan: p, Request: request, live: live, observed: observed,
		target:         cmp.Or(request.Spec.Version, live.Version, live.Default),
		pinnedReleases: map[string]string{},
		choices: api.UpgradeOptions{
			Addons:     map[string]api.AddonChoice{},
			NodeGroups: map[string]api.NodeGroupChoice{},
		},
	}
	if a.Spec.Network != nil || a.Spec.IAM != nil {
		a.Spec = spec.Reshape[api.Cluster](a.Spec) // The next two write into its lists.
	}
	a.resolveRoles()
	a.planNetwork()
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
	a.planRoles()
	needsIdle := a.HasChanges()
	a.planItems()
	a.planRolePrunes()
	a.checkPrunes()
	a.BlockDataLoss(a.Waive)
	changes, err := a.computeChanges()
	if err != nil {
		return nil, err
	}
	a.checkEgress(changes)
	a.planComputeCosts(changes)
	a.planPreflightScopes(changes)

	// Kubernetes-only work need not wait for someone else's control plane update, unless the file's version depends on
	// it.
	if !needsIdle && !slices.ContainsFunc(p.Running, func(op api.Operation) bool {
		return op.Kind != api.ResourceControlPlane || op.Type == "CREATING" ||
			op.Version != "" && request.Spec.Version != 0
	}) {
		p.Running = nil
	}
	estimate.Add(p, live.State, request.UpgradeStrategy)
	p.Finalize()
	return p, nil
}

// pruneOrList adds a removal if the run prunes, and otherwise only lists the resource as dropped.
func (a *planner) pruneOrList(what string, removal api.Action) {
	if !a.Prune {
		a.Dropped = append(a.Dropped, what)
		return
	}
	removal.OneWay = true
	a.Add(removal)
}

func (a *planner) planTags(target api.Resource, arn string, want, live map[string]string) {
	if fields := plan.DiffTags(want, live); len(fields) > 0 {
		change := plan.WithFields(api.Change{Title: "Tag " + target.String()}, fields, plan.MaxFields)
		a.Add(plan.TagResource.New(target, plan.TagIntent{ARN: arn, Tags: want}, change, string(target.Kind)))
	}
}

// planVersions delegates version changes to the upgrade planner. If the cluster's version stays the same, that planner
// sees only the node groups and add-ons that the file names.
func (a *planner) planVersions() error {
	if !a.live.Exists {
		return nil
	}
	state := a.live.State
	moving := a.target != cmp.Or(a.Progress.Began, a.live.Version)
	state.NodeGroups = nil
	for _, group := range a.live.NodeGroups {
		resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
		if _, named := a.choices.NodeGroups[group.ID]; named || moving {
			state.NodeGroups = append(state.NodeGroups, group)
		} else if group.Spec.Version < a.target && !slices.Contains(a.leaving, resource) {
			a.Findingf(api.SeverityWarning, plan.CheckSkew, resource.String(), "add it, or run eksflow upgrade",
				"it is not in the file, so kubelets stay on %s", group.Spec.Version)
		}
	}
	state.Addons = nil
	for _, addon := range a.live.Addons {
		leaving := slices.Contains(a.leaving, api.Resource{Kind: api.ResourceAddon, Name: addon.ID})
		if _, named := a.choices.Addons[addon.ID]; named || moving && !leaving {
			state.Addons = append(state.Addons, addon)
		}
	}
	if !moving {
		// A file does not describe other nodes, so they are replaced only when its version changes, or to lift a hold.
		state.NodePools = slices.DeleteFunc(slices.Clone(state.NodePools), func(p plan.NodePool) bool {
			return p.Hold == plan.NotHeld
		})
		state.Nodes = state.NodesWhere(func(n plan.Node) bool {
			return slices.Contains([]plan.NodeKind{plan.ManagedNode, plan.SelfManagedNode, plan.HybridNode}, n.Kind) ||
				plan.FindPool(state.NodePools, n.Pool).Name != ""
		})
	}
	request := a.UpgradeRequest()
	request.Version = a.target
	request.Addons = a.choices.Addons
	request.NodeGroups = a.choices.NodeGroups
	request.PinnedReleases = a.pinnedReleases
	if !moving {
		request.Releases = nil
		request.Hooks = nil
	}
	draft, err := upgrade.NewDraft(a.Plan, request, state, a.leaving)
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
func (a *planner) upgradeOnlyPlan() *plan.Plan {
	rest := plan.New(a.Cluster, a.Running)
	rest.Notes = a.Notes
	rest.Upgrade = a.Upgrade
	rest.HopScope = a.HopScope
	rest.FromFile = true
	rest.Findings = slices.DeleteFunc(a.Findings, func(f api.Finding) bool { return f.IsBlocking() && f.Waiver == "" })
	a.draft.AddTo(rest)
	rest.BlockDataLoss(slices.Concat(a.Waive, a.Progress.Waived))
	estimate.Add(rest, a.live.State, a.UpgradeStrategy)
	rest.Finalize()
	return rest
}
