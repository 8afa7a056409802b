package upgrade

import (
	"maps"
	"slices"
	"strconv"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// checkOtherNodesInPatch reports the nodes that a patch leaves to their owner or to AWS.
func (u *planner) checkOtherNodesInPatch() {
	if !u.isPatch() {
		return
	}
	ofKind := func(kind plan.NodeKind) []string {
		return plan.NodeNames(u.state.NodesWhere(func(n plan.Node) bool {
			return n.Kind == kind && !slices.ContainsFunc(u.state.ScalingGroups, func(g plan.ScalingGroup) bool {
				return slices.Contains(g.Instances, n.Instance)
			})
		}))
	}
	switch names := ofKind(plan.SelfManagedNode); {
	case len(names) == 0:
	case u.RollSelfManaged:
		u.notPatched("self-managed nodes", "replace them yourself", "no Auto Scaling group holds %s",
			text.JoinFirst(names, 3))
	default:
		u.notPatched("self-managed nodes", "give --roll-self-managed, or replace them yourself",
			"eksflow has no consent to replace %s", text.JoinFirst(names, 3))
	}
	if names := ofKind(plan.HybridNode); len(names) > 0 {
		u.notPatched("hybrid nodes", "patch them yourself", "neither eksflow nor EKS patches %s",
			text.JoinFirst(names, 3))
	}
	if slices.ContainsFunc(u.state.NodePools, func(p plan.NodePool) bool { return p.AutoMode }) ||
		len(ofKind(plan.AutoModeNode)) > 0 {
		u.Notef("AWS chooses the images of Auto Mode's nodes, and replaces each node within 21 days. " +
			"A patch does not touch them.")
	}
}

// planFargatePatch plans the recreation of the Fargate pods that run an older kubelet than others. If the last hop
// has other work, having a profile is enough, so that the plan does not change as pods come and go. It must follow
// the planning of that work.
func (u *planner) planFargatePatch() {
	resource := api.Resource{Kind: api.ResourceFargatePods}
	hop := &u.hops[len(u.hops)-1]
	hasPods := slices.ContainsFunc(u.state.Nodes, func(n plan.Node) bool { return n.Kind == plan.FargateNode })
	if u.NodeImages != api.Latest || hop.controlPlane != nil || !hasPods && !u.state.HasFargateProfiles ||
		slices.Contains(u.Progress.Skipped, resource) || slices.ContainsFunc(hop.actions, plan.RecreateFargatePods.Is) {
		return
	}
	var movable, stuck []string
	for _, node := range plan.OlderFargateNodes(u.state.Nodes) {
		onNode := func(p plan.UnevictablePod) bool { return p.Node == node.Name }
		if i := slices.IndexFunc(u.state.UnevictablePods, onNode); i < 0 {
			movable = append(movable, node.Name)
		} else {
			stuck = append(stuck, u.state.UnevictablePods[i].Pod)
		}
	}
	if len(stuck) > 0 {
		u.notPatched("bare pods and Jobs on Fargate", "recreate them yourself, or let them finish",
			"they run an older kubelet than other Fargate pods, and eksflow does not evict %s",
			text.JoinFirst(stuck, 20))
	}
	u.Notef("AWS patches Fargate by evicting pods on its own schedule, and publishes no release to compare with. " +
		"A patch recreates only the pods whose kubelet is older than that of another Fargate pod.")
	if len(movable) > 0 || hop.hasWork() {
		to := hop.Version.String()
		hop.actions = append(hop.actions, fargateRecreation(plan.VersionUpdate{
			Resource: resource, From: to, To: to, ByImage: true, MaxSurge: u.MaxSurge,
		}))
		u.patched = append(u.patched, movable...)
		u.replaced += len(movable)
	}
}

// patchID identifies what a patch brings nodes to. It is the same for a rerun, and differs for the next patch.
func (u *planner) patchID() string {
	parts := []string{string(plan.MustEncode(u.Upgrade.ImageReleases)), string(plan.MustEncode(u.NodePools))}
	for _, name := range spec.SortedKeys(u.NodeGroups) {
		if version := u.NodeGroups[name].LaunchTemplateVersion; version != "" {
			parts = append(parts, name, version)
		}
	}
	kubelet := 0
	for _, node := range u.state.NodesWhere(func(n plan.Node) bool { return n.Kind == plan.FargateNode }) {
		kubelet = max(kubelet, node.KubeletPatch)
	}
	return plan.Digest(append(parts, strconv.Itoa(kubelet))...)
}

// hookRecords returns the state of a hop's hooks. In a new patch that replaces nodes, the hooks around them are due
// again, unless they are for certain versions, and so belong to the upgrade.
func (u *planner) hookRecords(hop *draftHop) map[string]plan.HookRecord {
	records := maps.Clone(u.state.Hop.Records.HooksOf(hop.Version, u.state.Version))
	if !u.isPatch() || len(u.Hooks) == 0 || !hop.replacesNodes() {
		return records
	}
	if records == nil {
		records = map[string]plan.HookRecord{}
	}
	hop.Patch = u.patchID()
	for _, hook := range u.Hooks {
		_, begun := records[hook.Name]
		switch {
		case len(hook.Versions) > 0 && !begun:
			records[hook.Name] = plan.HookRecord{DoneAt: u.state.Identity.CreatedAt}
		case len(hook.Versions) == 0 && spec.PointRank(hook.When) >= spec.PointRank(api.BeforeNodes) &&
			u.state.Hop.Records[hop.Version].Patch != hop.Patch:
			delete(records, hook.Name)
		}
	}
	return records
}
