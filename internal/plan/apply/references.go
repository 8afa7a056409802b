package apply

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkReference = "missing-resource"

// References lists the AWS resources that the plan's actions refer to, once each. It leaves out what the plan
// creates.
func References(p *plan.Plan) []plan.Reference {
	var all []plan.Reference
	created := createdRoles(p)
	for _, action := range p.Actions {
		for _, ref := range referencesOf(action) {
			if _, _, isName := spec.ParseSubnetName(ref.ID); isName && ref.Kind == plan.SubnetReference ||
				slices.Contains(created, ref.ID) {
				continue
			}
			if ref.ID != "" && !slices.ContainsFunc(all, func(known plan.Reference) bool {
				return known.String() == ref.String()
			}) {
				ref.NeededBy = action.Title
				all = append(all, ref)
			}
		}
	}
	return all
}

// createdRoles returns the ARNs of the roles that the plan creates or adds to.
func createdRoles(p *plan.Plan) (arns []string) {
	for _, action := range p.Actions {
		for _, kind := range []plan.KindOf[plan.RoleIntent]{plan.PutRole, plan.PutIRSARole} {
			if role, err := kind.IntentOf(action); err == nil {
				arns = append(arns, role.ARN)
			}
		}
	}
	return arns
}

func addonReferences(settings api.AddonSettings) []plan.Reference {
	all := newReferences(plan.RoleReference, settings.ServiceAccountRoleARN)
	for _, identity := range settings.PodIdentityAssociations {
		all = append(all, newReferences(plan.RoleReference, identity.RoleARN)...)
	}
	return all
}

func roleReferences(role plan.RoleIntent) []plan.Reference {
	return newReferences(plan.PolicyReference, append(role.Attach, role.Boundary)...)
}

func referencesOf(a api.Action) []plan.Reference {
	entry := func(e api.AccessEntry) []plan.Reference {
		if !strings.Contains(e.PrincipalARN, ":role/") {
			return nil
		}
		return newReferences(plan.RoleReference, e.PrincipalARN)
	}
	addon := func(addon api.Addon) []plan.Reference { return addonReferences(addon.AddonSettings) }
	update := func(m plan.VersionUpdate) []plan.Reference { return addonReferences(m.Settings) }
	return slices.Concat(
		intentReferences(a, plan.CreateCluster, func(c plan.CreateClusterIntent) []plan.Reference {
			return settingsReferences(c.ClusterSettings)
		}),
		intentReferences(a, plan.ConfigureCluster, settingsReferences),
		intentReferences(a, plan.CreateNodeGroup, groupReferences),
		intentReferences(a, plan.CreateFargateProfile, func(p api.FargateProfile) []plan.Reference {
			return append(newReferences(plan.RoleReference, p.PodExecutionRoleARN),
				newReferences(plan.SubnetReference, p.Subnets...)...)
		}),
		intentReferences(a, plan.PutPodIdentity, func(p api.PodIdentity) []plan.Reference {
			return newReferences(plan.RoleReference, p.RoleARN, p.TargetRoleARN)
		}),
		intentReferences(a, plan.PutAccessEntry, entry),
		intentReferences(a, plan.PutRole, roleReferences),
		intentReferences(a, plan.PutIRSARole, roleReferences),
		intentReferences(a, plan.InstallAddon, addon),
		intentReferences(a, plan.InstallNetworkAddon, addon),
		intentReferences(a, plan.ConfigureAddon, update),
		intentReferences(a, plan.UpdateAddon, update),
	)
}

// intentReferences returns an action's references if it is of the given kind, and otherwise nil.
func intentReferences[T any](a api.Action, kind plan.KindOf[T], list func(T) []plan.Reference) []plan.Reference {
	if intent, err := kind.IntentOf(a); err == nil {
		return list(intent)
	}
	return nil
}

func newReferences(kind string, ids ...string) (all []plan.Reference) {
	for _, id := range ids {
		all = append(all, plan.Reference{Kind: kind, ID: id})
	}
	return all
}

func settingsReferences(s api.ClusterSettings) []plan.Reference {
	return slices.Concat(
		newReferences(plan.RoleReference, s.RoleARN, s.ComputeConfig.NodeRoleARN),
		newReferences(plan.SubnetReference, s.ResourcesVpcConfig.SubnetIDs...),
		newReferences(plan.SecurityGroupReference, s.ResourcesVpcConfig.SecurityGroupIDs...),
	)
}

func groupReferences(g plan.NewNodeGroup) []plan.Reference {
	template := g.LaunchTemplate
	return slices.Concat(
		newReferences(plan.RoleReference, g.NodeRole),
		newReferences(plan.SubnetReference, g.Subnets...),
		newReferences(plan.SecurityGroupReference, g.RemoteAccess.SourceSecurityGroups...),
		[]plan.Reference{
			{Kind: plan.TemplateReference, ID: cmp.Or(template.ID, template.Name), Version: template.Version},
		},
	)
}

// ReportMissingReference adds a blocker for a resource that does not exist. It can be waived, since IAM
// is eventually consistent.
func ReportMissingReference(p *plan.Plan, ref plan.Reference, waivers []string) {
	p.Findingf(api.SeverityBlocker, checkReference, ref.String(), "correct it in the file, or create it first",
		"this account and region have no such %s, and the step %q needs it", ref.Kind, ref.NeededBy)
	plan.Waive(p.Findings[len(p.Findings)-1:], waivers)
}

// ReportUncheckedReference adds a warning for a resource that the worker may not look up. AWS still
// validates it at its step.
func ReportUncheckedReference(p *plan.Plan, ref plan.Reference, action string) {
	p.Findingf(api.SeverityWarning, checkReference, ref.String(), "allow "+action+" for the worker",
		"whether it exists was not checked")
	p.AddNotChecked(api.NotChecked{
		Check: checkReference, Object: ref.String(), Reason: "whether it exists, since " + action + " is denied",
	})
}
