package plan

import (
	"fmt"
	"path"
	"slices"

	"github.com/eksflow/eksflow/internal/spec"
)

func (a *applying) planProfiles() {
	for _, want := range a.Spec.FargateProfiles {
		l := lineageOf(a.live.Profiles,
			func(p Held[spec.FargateProfile]) bool { return named(p.ID, p.Spec.Name, want.Name) },
			func(p Held[spec.FargateProfile]) bool { return len(Diff(want.FargateShape, p.Spec.FargateShape)) == 0 })
		discard(a, FargatePart, l.failed)
		if l.current == nil {
			a.createProfile(want, l.base)
		} else {
			a.tag(Resource{Part: FargatePart, Name: l.current.ID}, l.current.ARN, want.Tags, l.current.Tags)
		}
		for _, old := range l.others {
			change := Change{Title: "Delete Fargate profile " + old.ID + ", now replaced", Disruptive: true, OneWay: true}
			a.add(removal(DeleteProfile, Removal{Resource: Resource{Part: FargatePart, Name: old.ID}}, change))
		}
	}
	for _, held := range a.live.Profiles {
		if held.Ours() && held.Status != statusDeleting &&
			!slices.ContainsFunc(a.Spec.FargateProfiles, func(p spec.FargateProfile) bool { return named(held.ID, held.Spec.Name, p.Name) }) {
			resource := Resource{Part: FargatePart, Name: held.ID}
			a.drop(resource.String(), removal(DeleteProfile, Removal{Resource: resource}, Change{Title: "Delete " + resource.String(), Disruptive: true}))
		}
	}

	stranded := a.live.CoreDNSStranded || a.live.Blind && on(a.settings().BootstrapSelfManagedAddons, true)
	if stranded && !a.hasMachines() && slices.ContainsFunc(a.Spec.FargateProfiles, selectsCoreDNS) {
		a.add(MoveCoreDNS.New(Resource{}, struct{}{}, Change{Title: "Move CoreDNS to Fargate"}))
	}
}

func (a *applying) createProfile(want spec.FargateProfile, base *Held[spec.FargateProfile]) {
	profile, title, have := want, "Create Fargate profile "+want.Name, spec.FargateProfile{Name: want.Name}
	if base != nil {
		profile, have = Overlay(base.Spec, want), base.Spec
		profile.Name = successorName(want.Name, base.ID, profile.FargateShape)
		title = fmt.Sprintf("Create Fargate profile %s to replace %s", profile.Name, base.ID)
	}
	profile.Tags = ownedAs(want.Name, profile.Tags)
	if profile.Subnets == nil {
		profile.Subnets = a.settings().ResourcesVpcConfig.SubnetIDs
	}
	a.add(CreateProfile.New(Resource{Part: FargatePart, Name: profile.Name}, profile, Change{Title: title}.With(Diff(want, have), maxFields)))
}

func selectsCoreDNS(profile spec.FargateProfile) bool {
	labels := map[string]string{"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns"}
	matches := func(pattern, value string) bool {
		matched, _ := path.Match(pattern, value) // A broken pattern matches nothing.
		return matched && value != ""
	}
	return slices.ContainsFunc(profile.Selectors, func(s spec.Selector) bool {
		for key, pattern := range s.Labels {
			if !matches(pattern, labels[key]) {
				return false
			}
		}
		return matches(s.Namespace, "kube-system")
	})
}
