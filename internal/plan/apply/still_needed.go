package apply

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkStillNeeded = "still-needed"

// CSIDrivers maps an add-on to the driver that its volumes name.
var CSIDrivers = map[string]string{
	"aws-ebs-csi-driver": "ebs.csi.aws.com", "aws-efs-csi-driver": "efs.csi.aws.com",
	"aws-fsx-csi-driver": "fsx.csi.aws.com", "aws-mountpoint-s3-csi-driver": "s3.csi.aws.com",
}

var (
	ownNodes = []plan.NodeKind{plan.SelfManagedNode, plan.KarpenterNode}
	// accessEntryUsers has the kinds of node that may log in with each type, besides those of EKS's groups.
	accessEntryUsers = map[api.AccessEntryType][]plan.NodeKind{
		"EC2_LINUX": ownNodes, "EC2_WINDOWS": ownNodes, "EC2": {plan.AutoModeNode}, "HYBRID_LINUX": {plan.HybridNode},
	}
	// addonUsers has the kinds of node that need each core add-on. Auto Mode has them all built in.
	addonUsers = map[string][]plan.NodeKind{
		plan.VPCCNI:  {plan.ManagedNode, plan.SelfManagedNode, plan.KarpenterNode},
		"kube-proxy": {plan.ManagedNode, plan.SelfManagedNode, plan.KarpenterNode, plan.HybridNode},
		"coredns":    {plan.ManagedNode, plan.SelfManagedNode, plan.KarpenterNode, plan.HybridNode, plan.FargateNode},
	}
)

// checkPrunes blocks the deletes that would break what stays. They come last, and their damage shows only later, so no
// health gate can catch them.
func (a *planner) checkPrunes() {
	earlier := len(a.Findings)
	block := func(target api.Resource, why string, users []string) {
		if len(users) > 0 {
			a.Findingf(api.SeverityBlocker, checkStillNeeded, target.String(),
				"keep it in the file; if they no longer need it, waive this", "%s: %s", why, text.JoinFirst(users, 5))
		}
	}
	// A Node does not say what its role is.
	const mayLogIn = "these may log in with it"
	for _, action := range a.Actions {
		switch target := action.Target; {
		case plan.DeleteAccessEntry.Is(action):
			block(target, mayLogIn, a.usersOfAccessEntry(target.Name))
		case plan.RemoveMappings.Is(action) && a.mapsNodes(target.Name) && !a.hasAccessEntry(target.Name):
			block(target, mayLogIn, a.stayingNodes(plan.SelfManagedNode, plan.KarpenterNode, plan.HybridNode))
		case plan.DeleteAddon.Is(action) && action.Disruptive:
			block(target, "these need it", a.usersOfAddon(target.Name))
		}
	}
	plan.Waive(a.Findings[earlier:], a.Waive)
}

// usersOfAccessEntry names the nodes that may log in with one. No instance has a role that the plan deletes,
// since IAM has shown that it is in no other instance profile.
func (a *planner) usersOfAccessEntry(arn string) []string {
	kinds := accessEntryUsers[plan.FindObserved(a.live.AccessEntries, arn).Spec.Type]
	_, role := plan.SplitRoleARN(arn)
	if slices.Contains(a.targetsOf(plan.DeleteRole.Is), role) && !slices.Contains(kinds, plan.HybridNode) {
		return nil
	}
	return a.stayingNodes(kinds...)
}

func (a *planner) mapsNodes(arn string) bool {
	return slices.ContainsFunc(a.live.Mappings, func(m api.AwsAuthMapping) bool {
		return spec.MappingARN(m) == arn && slices.Contains(m.Groups, "system:nodes")
	})
}

// stayingNodes names the nodes of some kinds that the plan leaves, the groups that it creates, and the NodePools that
// may launch more.
func (a *planner) stayingNodes(kinds ...plan.NodeKind) (names []string) {
	noProfiles := len(a.stayingProfiles())+len(a.Spec.FargateProfiles) == 0
	for _, node := range a.live.Nodes {
		leaves := node.Leaving || node.Kind == plan.FargateNode && noProfiles ||
			slices.Contains(a.leaving, api.Resource{Kind: api.ResourceNodeGroup, Name: node.Group})
		if slices.Contains(kinds, node.Kind) && !leaves {
			names = append(names, "node "+node.Name)
		}
	}
	if slices.Contains(kinds, plan.ManagedNode) {
		for _, group := range a.targetsOf(plan.CreateNodeGroup.Is) {
			names = append(names, "node group "+group)
		}
	}
	for _, pool := range a.live.NodePools {
		if !pool.AutoMode && slices.Contains(kinds, plan.KarpenterNode) {
			names = append(names, "NodePool "+pool.Name)
		}
	}
	return names
}

// usersOfAddon names what stays and would stop working without an add-on.
func (a *planner) usersOfAddon(name string) (users []string) {
	if name != plan.PodIdentityAgent.Name {
		return slices.Concat(a.stayingNodes(addonUsers[name]...), a.live.DriverVolumes[CSIDrivers[name]])
	}
	if a.hasIdentityAgent() {
		return nil
	}
	deleted := a.targetsOf(plan.DeletePodIdentity.Is)
	for _, identity := range a.live.PodIdentities {
		if key := identity.Spec.Key(); !slices.Contains(deleted, key) {
			users = append(users, "pod identity "+key)
		}
	}
	for _, addon := range a.finalAddons() {
		if len(addon.PodIdentityAssociations) > 0 {
			users = append(users, "add-on "+addon.Name)
		}
	}
	return users
}

// staysManagedRole reports whether nodes that EKS manages log in with a role after this apply.
func (a *planner) staysManagedRole(arn string) bool {
	var roles []string
	if compute := a.finalSettings().ComputeConfig; ptr.Deref(compute.Enabled, false) {
		roles = append(roles, compute.NodeRoleARN)
	}
	// A replacement has the role of what it replaces, if the file leaves the field out.
	for _, want := range a.Spec.NodeGroups {
		roles = append(roles, want.NodeRole)
	}
	for _, group := range a.live.NodeGroups {
		if want := a.entryOfGroup(group); want != nil || !a.Prune || !group.IsOwned() {
			roles = append(roles, cmp.Or(cmp.Or(want, &api.NodeGroup{}).NodeRole, group.Spec.NodeRole))
		}
	}
	for _, want := range a.Spec.FargateProfiles {
		roles = append(roles, want.PodExecutionRoleARN)
	}
	for _, profile := range a.live.FargateProfiles {
		if want := a.entryOfProfile(profile); want != nil || !a.Prune || !profile.IsOwned() {
			roles = append(roles,
				cmp.Or(cmp.Or(want, &api.FargateProfile{}).PodExecutionRoleARN, profile.Spec.PodExecutionRoleARN))
		}
	}
	return slices.ContainsFunc(roles, func(role string) bool { return plan.SamePrincipal(role, arn) })
}
