package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

// The kinds of thing in AWS that a file names, and that other tools make.
const (
	SubnetReference   = "subnet"
	GroupReference    = "security group"
	RoleReference     = "IAM role"
	TemplateReference = "launch template"
)

const checkReference = "missing-resource"

// Reference is something in AWS that an action needs, and does not make.
type Reference struct {
	Kind string
	// ID is a role's ARN, a launch template's ID or name, or an ID.
	ID string
	// Version is a launch template's, if the file gives one.
	Version string
	// By is the title of the first action that needs it.
	By string
}

func (r Reference) String() string {
	if r.Version != "" {
		return fmt.Sprintf("%s %s version %s", r.Kind, r.ID, r.Version)
	}
	return r.Kind + " " + r.ID
}

// References lists, once each, what the plan's actions would hand to AWS.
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
		return references(RoleReference, e.PrincipalARN)
	}
	addon := func(addon spec.Addon) []Reference { return references(RoleReference, addon.ServiceAccountRoleARN) }
	move := func(m Move) []Reference { return references(RoleReference, m.Settings.ServiceAccountRoleARN) }
	return slices.Concat(
		inIntent(a, CreateCluster, func(c NewCluster) []Reference { return settingsReferences(c.Settings) }),
		inIntent(a, ConfigureCluster, settingsReferences),
		inIntent(a, CreateNodeGroup, groupReferences),
		inIntent(a, CreateProfile, func(p spec.FargateProfile) []Reference {
			return append(references(RoleReference, p.PodExecutionRoleARN), references(SubnetReference, p.Subnets...)...)
		}),
		inIntent(a, PutPodIdentity, func(p spec.PodIdentity) []Reference { return references(RoleReference, p.RoleARN, p.TargetRoleARN) }),
		inIntent(a, PutAccessEntry, entry),
		inIntent(a, InstallAddon, addon),
		inIntent(a, InstallNetworkAddon, addon),
		inIntent(a, ConfigureAddon, move),
		inIntent(a, UpdateAddon, move),
	)
}

// inIntent lists the references of an action, if it is of the kind.
func inIntent[T any](a Action, kind KindOf[T], list func(T) []Reference) []Reference {
	if intent, err := kind.IntentOf(a); err == nil {
		return list(intent)
	}
	return nil
}

func references(kind string, ids ...string) (all []Reference) {
	for _, id := range ids {
		all = append(all, Reference{Kind: kind, ID: id})
	}
	return all
}

func settingsReferences(s spec.Settings) []Reference {
	return slices.Concat(
		references(RoleReference, s.RoleARN, s.ComputeConfig.NodeRoleARN),
		references(SubnetReference, s.ResourcesVpcConfig.SubnetIDs...),
		references(GroupReference, s.ResourcesVpcConfig.SecurityGroupIDs...),
	)
}

func groupReferences(g NewGroup) []Reference {
	template := g.LaunchTemplate
	return slices.Concat(
		references(RoleReference, g.NodeRole),
		references(SubnetReference, g.Subnets...),
		references(GroupReference, g.RemoteAccess.SourceSecurityGroups...),
		[]Reference{{Kind: TemplateReference, ID: cmp.Or(template.ID, template.Name), Version: template.Version}},
	)
}

// NoteMissing blocks the plan on a reference to nothing. A waiver lets a run go ahead while IAM catches up.
func (p *Plan) NoteMissing(ref Reference, waivers []string) {
	p.find(Blocker, checkReference, ref.String(), "correct it in the file, or create it first",
		"this account and region have no such %s, and the step %q needs it", ref.Kind, ref.By)
	Waive(p.Findings[len(p.Findings)-1:], waivers)
}

// NoteUnchecked says that the worker may not look a reference up. AWS still checks it, at its step.
func (p *Plan) NoteUnchecked(ref Reference, action string) {
	p.find(Warning, checkReference, ref.String(), "allow "+action+" for the worker", "whether it exists was not checked")
	p.addNotChecked(NotChecked{Check: checkReference, Object: ref.String(), Reason: "whether it exists, since " + action + " is denied"})
}
