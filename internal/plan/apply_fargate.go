package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// CheckFargateProfile is the finding of pods that EKS would delete with their profile.
const CheckFargateProfile = "fargate-profile"

func (a *applying) planProfiles() {
	for _, want := range a.Spec.FargateProfiles {
		l := lineageOf(a.live.Profiles,
			func(p Held[spec.FargateProfile]) bool { return named(p.ID, p.Spec.Name, want.Name) },
			func(p Held[spec.FargateProfile]) bool { return len(Diff(want.FargateShape, p.Spec.FargateShape)) == 0 })
		discard(a, FargatePart, l.failed)
		if l.current == nil {
			a.createProfile(want, l)
		} else {
			a.tag(Resource{Part: FargatePart, Name: l.current.ID}, l.current.ARN, want.Tags, l.current.Tags)
		}
		for _, old := range l.others {
			change := Change{Title: "Delete Fargate profile " + old.ID + ", now replaced", Disruptive: true, OneWay: true}
			a.add(profileRemoval(Resource{Part: FargatePart, Name: old.ID}, change))
		}
	}
	for _, held := range a.live.Profiles {
		if held.Ours() && held.Status != statusDeleting &&
			!slices.ContainsFunc(a.Spec.FargateProfiles, func(p spec.FargateProfile) bool { return named(held.ID, held.Spec.Name, p.Name) }) {
			resource := Resource{Part: FargatePart, Name: held.ID}
			a.drop(resource.String(), profileRemoval(resource, Change{Title: "Delete " + resource.String(), Disruptive: true}))
		}
	}

	stranded := a.live.CoreDNSStranded || a.live.Blind && on(a.settings().BootstrapSelfManagedAddons, true)
	if stranded && !a.hasMachines() && slices.ContainsFunc(a.Spec.FargateProfiles, selectsCoreDNS) {
		a.add(MoveCoreDNS.New(Resource{}, struct{}{}, Change{Title: "Move CoreDNS to Fargate"}))
	}
}

// profileRemoval evicts a profile's pods, and then deletes it.
func profileRemoval(profile Resource, change Change) Action {
	own := []guard.Deletion{{Ref: guard.InAWS(profile.Part, profile.Name)}}
	return DeleteProfile.New(profile, Removal{Resource: profile}, change).Deleting(NewDeletes(own, guard.Evictions))
}

func (a *applying) createProfile(want spec.FargateProfile, l lineage[spec.FargateProfile]) {
	profile, title, have := want, "Create Fargate profile "+want.Name, spec.FargateProfile{Name: want.Name}
	if base := l.base; base != nil {
		profile, have = Overlay(base.Spec, want), base.Spec
		profile.Name = want.Name
		profile.Name = profileSuccessorName(profile, base.ID, l.others, a.live.Profiles)
		title = fmt.Sprintf("Create Fargate profile %s to replace %s", profile.Name, base.ID)
	}
	profile.Tags = ownedAs(want.Name, profile.Tags)
	if profile.Subnets == nil {
		profile.Subnets = a.settings().ResourcesVpcConfig.SubnetIDs
	}
	a.add(CreateProfile.New(Resource{Part: FargatePart, Name: profile.Name}, profile, Change{Title: title}.With(Diff(want, have), maxFields)))
}

func selectsCoreDNS(profile spec.FargateProfile) bool {
	return ProfileSelects(profile, "kube-system", map[string]string{"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns"})
}

// ProfileSelects is true if one of a Fargate profile's selectors matches a pod.
func ProfileSelects(profile spec.FargateProfile, namespace string, labels map[string]string) bool {
	hasLabel := func(keyPattern, valuePattern string) bool {
		for key, value := range labels {
			if matchesWildcards(keyPattern, key) && matchesWildcards(valuePattern, value) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(profile.Selectors, func(s spec.Selector) bool {
		if !matchesWildcards(s.Namespace, namespace) {
			return false
		}
		for key, value := range s.Labels {
			if !hasLabel(key, value) {
				return false
			}
		}
		return true
	})
}

// matchesWildcards knows * and ?. Neither a namespace nor a label has a space, which so stands in for the slash that path.Match stops at.
func matchesWildcards(pattern, value string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(value, "/", " ")) // A broken pattern matches nothing.
	return matched
}
