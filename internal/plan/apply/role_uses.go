package apply

import (
	"encoding/json"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// cniAccount is the VPC CNI's service account.
const cniAccount = "kube-system/aws-node"

// roleUse is one use of a role in the cluster as the plan leaves it.
type roleUse struct {
	arn string
	use spec.RoleUse
	// owner is as in spec.RoleField.
	owner string
}

func (u roleUse) isByCNI() bool {
	return (u.use == spec.ForPodIdentity || u.use == spec.ForIRSA) && (u.owner == plan.VPCCNI || u.owner == cniAccount)
}

// finalRoleUses lists the uses by the file, and by whatever else the cluster still has afterwards.
func (a *planner) finalRoleUses() (uses []roleUse) {
	end := api.Cluster{
		ClusterSettings: a.finalSettings(), AccessEntries: a.Spec.AccessEntries,
		NodeGroups: slices.Clone(a.Spec.NodeGroups), FargateProfiles: slices.Clone(a.Spec.FargateProfiles),
		PodIdentities: slices.Clone(a.Spec.PodIdentities), Addons: a.finalAddons(),
	}
	if !ptr.Deref(end.ComputeConfig.Enabled, false) {
		end.ComputeConfig.NodeRoleARN = ""
	}
	for _, group := range a.stayingGroups() {
		end.NodeGroups = append(end.NodeGroups, group.Spec)
	}
	for _, profile := range a.stayingProfiles() {
		end.FargateProfiles = append(end.FargateProfiles, profile.Spec)
	}
	changed := slices.Concat(a.targetsOf(plan.PutPodIdentity.Is), a.targetsOf(plan.DeletePodIdentity.Is))
	for _, identity := range a.live.PodIdentities {
		if !slices.Contains(changed, identity.Spec.Key()) {
			end.PodIdentities = append(end.PodIdentities, identity.Spec)
		}
	}
	// A replacement has the role of what it replaces, if the file leaves the field out.
	for _, field := range spec.RoleFields(&end) {
		role := *field.Value
		if role == "" && field.Owner != "" {
			role = a.liveRoleOf(field)
		}
		if role != "" {
			uses = append(uses, roleUse{role, field.Use, field.Owner})
		}
	}
	return uses
}

// finalAddons returns the add-ons' names and roles once the plan is carried out.
func (a *planner) finalAddons() []api.Addon {
	addons := slices.Clone(a.Spec.Addons)
	for _, existing := range a.live.Addons {
		i := slices.IndexFunc(addons, func(addon api.Addon) bool { return addon.Name == existing.ID })
		switch {
		case slices.Contains(a.leaving, api.Resource{Kind: api.ResourceAddon, Name: existing.ID}):
		case i < 0:
			addons = append(addons, existing.Spec)
		default:
			addons[i].AddonSettings = plan.Overlay(existing.Spec.AddonSettings, addons[i].AddonSettings)
		}
	}
	return addons
}

// roleNeeds is what a role must have for its uses.
type roleNeeds struct {
	trust plan.Trust
	// managed has the ARNs of AWS's policies.
	managed []string
	inline  map[string]json.RawMessage
}

// cniIPv6Policy is what the VPC CNI needs in an IPv6 cluster. AWS has no managed policy for that.
const cniIPv6Policy = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Resource":"*","Action":[` +
	`"ec2:AssignIpv6Addresses","ec2:DescribeInstances","ec2:DescribeInstanceTypes","ec2:DescribeNetworkInterfaces",` +
	`"ec2:DescribeSubnets","ec2:DescribeTags"]},` +
	`{"Effect":"Allow","Action":"ec2:CreateTags","Resource":"arn:*:ec2:*:*:network-interface/*"}]}`

// needsOf returns the trust and the base policies of a role. A built-in role serves its purpose even while unused.
func (a *planner) needsOf(role api.Role, roleARN string, all []roleUse) roleNeeds {
	uses := slices.DeleteFunc(slices.Clone(all), func(u roleUse) bool { return u.arn != roleARN })
	if slices.Contains(spec.BuiltInRoles, role.Name) {
		uses = append(uses, roleUse{use: spec.RoleUse(role.Name)})
	}
	needs := roleNeeds{inline: map[string]json.RawMessage{}}
	needs.trust.ServiceAccounts = slices.Clone(role.ServiceAccounts)
	var names []string
	var runsCNI bool
	for _, u := range uses {
		service, policies := a.needsOfUse(u.use)
		names = append(names, policies...)
		if service != "" {
			needs.trust.Services = append(needs.trust.Services, service)
		}
		if u.use == spec.ForIRSA && len(role.ServiceAccounts) == 0 {
			needs.trust.ServiceAccounts = append(needs.trust.ServiceAccounts, spec.AddonServiceAccounts(u.owner)...)
		}
		runsCNI = runsCNI || u.use == spec.ForNodes && !slices.ContainsFunc(all, roleUse.isByCNI) ||
			u.isByCNI() && len(role.PolicyARNs) == 0 && !spec.IsGiven(role.Policy)
	}
	if runsCNI && a.finalSettings().KubernetesNetworkConfig.IPFamily == types.IpFamilyIpv6 {
		needs.inline[plan.CNIIPv6Policy] = json.RawMessage(cniIPv6Policy)
	} else if runsCNI {
		names = append(names, "AmazonEKS_CNI_Policy")
	}
	cluster, _ := arn.Parse(a.Cluster.ARN) // It comes from AWS.
	for _, name := range plan.SortedUnique(names) {
		needs.managed = append(needs.managed, "arn:"+cluster.Partition+":iam::aws:policy/"+name)
	}
	needs.trust = needs.trust.With(plan.Trust{})
	return needs
}

// needsOfUse returns the service that assumes a role for one use, and the policies that EKS's user guide requires.
func (a *planner) needsOfUse(use spec.RoleUse) (plan.Trusted, []string) {
	const pullImages = "AmazonEC2ContainerRegistryPullOnly"
	switch use {
	case spec.ForCluster:
		policies := []string{"AmazonEKSClusterPolicy"}
		if a.hasWindowsNodes() {
			policies = append(policies, "AmazonEKSVPCResourceController")
		}
		if !ptr.Deref(a.finalSettings().ComputeConfig.Enabled, false) {
			return plan.TrustsEKS, policies
		}
		return plan.TrustsAutoMode, append(policies, "AmazonEKSComputePolicy", "AmazonEKSBlockStoragePolicy",
			"AmazonEKSLoadBalancingPolicy", "AmazonEKSNetworkingPolicy")
	case spec.ForNodes:
		return plan.TrustsEC2, []string{"AmazonEKSWorkerNodePolicy", pullImages}
	case spec.ForAutoMode:
		return plan.TrustsEC2, []string{"AmazonEKSWorkerNodeMinimalPolicy", pullImages}
	case spec.ForFargate:
		return plan.TrustsFargate, []string{"AmazonEKSFargatePodExecutionRolePolicy"}
	case spec.ForPodIdentity:
		return plan.TrustsPods, nil
	default:
		return "", nil
	}
}

func (a *planner) hasWindowsNodes() bool {
	isWindows := func(g api.NodeGroup) bool { return ami.Kind(g.AMIType).Family() == ami.Windows }
	return slices.ContainsFunc(a.Spec.NodeGroups, isWindows) ||
		slices.ContainsFunc(a.stayingGroups(), func(g plan.Observed[api.NodeGroup]) bool { return isWindows(g.Spec) })
}

// liveRoleOf returns the role that a field's resource has now, if the resource exists and has a built-in role's place.
func (a *planner) liveRoleOf(field spec.RoleField) string {
	switch field.Default {
	case api.ClusterRole:
		return a.live.Cluster.Spec.RoleARN
	case api.AutoModeRole:
		return a.live.Cluster.Spec.ComputeConfig.NodeRoleARN
	case api.NodeRole:
		if group := a.liveGroup(field.Owner); group != nil {
			return group.Spec.NodeRole
		}
	case api.FargateRole:
		if profile := a.liveProfile(field.Owner); profile != nil {
			return profile.Spec.PodExecutionRoleARN
		}
	}
	return ""
}
