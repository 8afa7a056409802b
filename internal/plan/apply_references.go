package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

const checkReference = "missing-resource"

// References lists the AWS resources that the plan's actions refer to, once each.
func (p *Plan) References() []Reference {
	var all []Reference
	for _, action := range p.Actions {
		for _, ref := range referencesOf(action) {
			if ref.ID != "" && !slices.ContainsFunc(all, func(known Reference) bool { return known.String() == ref.String() }) {
				ref.By = action.Title
				all = append(all, ref)
			}
		}
	}
	return all
}

func referencesOf(a Action) []Reference {
	entry := func(e spec.AccessEntry) []Reference {
		if !strings.Contains(e.PrincipalARN, ":role/") {
			return nil
		}
		return newReferences(RoleReference, e.PrincipalARN)
	}
	addon := func(addon spec.Addon) []Reference { return newReferences(RoleReference, addon.ServiceAccountRoleARN) }
	update := func(m Move) []Reference { return newReferences(RoleReference, m.Settings.ServiceAccountRoleARN) }
	return slices.Concat(
		intentReferences(a, CreateCluster, func(c NewCluster) []Reference { return settingsReferences(c.Settings) }),
		intentReferences(a, ConfigureCluster, settingsReferences),
		intentReferences(a, CreateNodeGroup, groupReferences),
		intentReferences(a, CreateProfile, func(p spec.FargateProfile) []Reference {
			return append(newReferences(RoleReference, p.PodExecutionRoleARN), newReferences(SubnetReference, p.Subnets...)...)
		}),
		intentReferences(a, PutPodIdentity, func(p spec.PodIdentity) []Reference { return newReferences(RoleReference, p.RoleARN, p.TargetRoleARN) }),
		intentReferences(a, PutAccessEntry, entry),
		intentReferences(a, InstallAddon, addon),
		intentReferences(a, InstallNetworkAddon, addon),
		intentReferences(a, ConfigureAddon, update),
		intentReferences(a, UpdateAddon, update),
	)
}

// intentReferences returns an action's references if it is of the given kind, and otherwise nil.
func intentReferences[T any](a Action, kind KindOf[T], list func(T) []Reference) []Reference {
	if intent, err := kind.IntentOf(a); err == nil {
		return list(intent)
	}
	return nil
}

func newReferences(kind string, ids ...string) (all []Reference) {
	for _, id := range ids {
		all = append(all, Reference{Kind: kind, ID: id})
	}
	return all
}

func settingsReferences(s spec.Settings) []Reference {
	return slices.Concat(
		newReferences(RoleReference, s.RoleARN, s.ComputeConfig.NodeRoleARN),
		newReferences(SubnetReference, s.ResourcesVpcConfig.SubnetIDs...),
		newReferences(GroupReference, s.ResourcesVpcConfig.SecurityGroupIDs...),
	)
}

func groupReferences(g NewGroup) []Reference {
	template := g.LaunchTemplate
	return slices.Concat(
		newReferences(RoleReference, g.NodeRole),
		newReferences(SubnetReference, g.Subnets...),
		newReferences(GroupReference, g.RemoteAccess.SourceSecurityGroups...),
		[]Reference{{Kind: TemplateReference, ID: cmp.Or(template.ID, template.Name), Version: template.Version}},
	)
}

// NoteMissing adds a blocker for a resource that does not exist. It can be waived, since IAM is eventually consistent.
func (p *Plan) NoteMissing(ref Reference, waivers []string) {
	p.Findingf(Blocker, checkReference, ref.String(), "correct it in the file, or create it first",
		"this account and region have no such %s, and the step %q needs it", ref.Kind, ref.By)
	Waive(p.Findings[len(p.Findings)-1:], waivers)
}

// NoteUnchecked adds a warning for a resource that the worker may not look up. AWS still validates it at its step.
func (p *Plan) NoteUnchecked(ref Reference, action string) {
	p.Findingf(Warning, checkReference, ref.String(), "allow "+action+" for the worker", "whether it exists was not checked")
	p.AddNotChecked(NotChecked{Check: checkReference, Object: ref.String(), Reason: "whether it exists, since " + action + " is denied"})
}
