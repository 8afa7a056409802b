package plan

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

func (a *applyPlanner) planFargateProfiles() {
	for _, want := range a.Spec.FargateProfiles {
		matches := classifyMatches(a.live.Profiles,
			func(p Held[spec.FargateProfile]) bool { return matchesName(p.ID, p.Spec.Name, want.Name) },
			func(p Held[spec.FargateProfile]) bool { return len(Diff(want.FargateShape, p.Spec.FargateShape)) == 0 })
		planDeleteFailed(a, FargatePart, matches.failed)
		if matches.current == nil {
			a.createProfile(want, matches)
		} else {
			a.planTags(Resource{Part: FargatePart, Name: matches.current.ID}, matches.current.ARN, want.Tags, matches.current.Tags)
		}
		for _, old := range matches.superseded {
			change := Change{Title: "Delete Fargate profile " + old.ID + ", now replaced", Disruptive: true, OneWay: true}
			a.Add(profileRemoval(Resource{Part: FargatePart, Name: old.ID}, change))
		}
	}
	for _, existing := range a.live.Profiles {
		if existing.Ours() && existing.Status != StatusDeleting &&
			!slices.ContainsFunc(a.Spec.FargateProfiles, func(p spec.FargateProfile) bool { return matchesName(existing.ID, existing.Spec.Name, p.Name) }) {
			resource := Resource{Part: FargatePart, Name: existing.ID}
			a.pruneOrList(resource.String(), profileRemoval(resource, Change{Title: "Delete " + resource.String(), Disruptive: true}))
		}
	}

	unschedulable := a.live.CoreDNSStranded || a.live.Blind && ptr.Deref(a.finalSettings().BootstrapSelfManagedAddons, true)
	if unschedulable && !a.hasNonFargateNodes() && slices.ContainsFunc(a.Spec.FargateProfiles, selectsCoreDNS) {
		a.Add(MoveCoreDNS.New(Resource{}, struct{}{}, Change{Title: "Move CoreDNS to Fargate"}))
	}
}

// profileRemoval returns the action that evicts a profile's pods, and then deletes it.
func profileRemoval(profile Resource, change Change) Action {
	own := []guard.Deletion{{Ref: guard.InAWS(profile.Part, profile.Name)}}
	return DeleteProfile.New(profile, Removal{Resource: profile}, change).Deleting(NewDeletes(own, guard.Evictions))
}

func (a *applyPlanner) createProfile(want spec.FargateProfile, matches nameMatches[spec.FargateProfile]) {
	profile := want
	title := "Create Fargate profile " + want.Name
	have := spec.FargateProfile{Name: want.Name}
	if base := matches.base; base != nil {
		profile = Overlay(base.Spec, want)
		have = base.Spec
		profile.Name = want.Name
		profile.Name = replacementProfileName(profile, base.ID, matches.superseded, a.live.Profiles)
		title = fmt.Sprintf("Create Fargate profile %s to replace %s", profile.Name, base.ID)
	}
	profile.Tags = OwnedTags(want.Name, profile.Tags)
	if profile.Subnets == nil {
		profile.Subnets = a.finalSettings().ResourcesVpcConfig.SubnetIDs
	}
	a.Add(CreateProfile.New(Resource{Part: FargatePart, Name: profile.Name}, profile, Change{Title: title}.With(Diff(want, have), MaxFields)))
}

func selectsCoreDNS(profile spec.FargateProfile) bool {
	return ProfileSelects(profile, "kube-system", map[string]string{"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns"})
}
