package apply

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *planner) entryOfProfile(profile plan.Observed[api.FargateProfile]) *api.FargateProfile {
	return entryOf(profile, a.Spec.FargateProfiles, func(p api.FargateProfile) string { return p.Name })
}

func (a *planner) planFargateProfiles() {
	for i, want := range a.Spec.FargateProfiles {
		matches := classifyMatches(a.live.FargateProfiles,
			func(p plan.Observed[api.FargateProfile]) bool {
				return a.entryOfProfile(p) == &a.Spec.FargateProfiles[i]
			},
			func(p plan.Observed[api.FargateProfile]) bool {
				return len(plan.Diff(want.FargateShape, p.Spec.FargateShape)) == 0
			})
		planDeleteFailed(a, api.ResourceFargateProfile, matches.failed)
		if matches.current == nil {
			a.createProfile(want, matches)
		} else {
			a.planTags(api.Resource{Kind: api.ResourceFargateProfile, Name: matches.current.ID}, matches.current.ARN,
				want.Tags, matches.current.Tags)
		}
		for _, old := range matches.superseded {
			change := api.Change{
				Title: "Delete Fargate profile " + old.ID + ", now replaced", Disruptive: true, OneWay: true,
			}
			a.Add(profileRemoval(api.Resource{Kind: api.ResourceFargateProfile, Name: old.ID}, change))
		}
	}
	for _, existing := range a.live.FargateProfiles {
		if existing.IsOwned() && existing.Status != plan.StatusDeleting && a.entryOfProfile(existing) == nil {
			resource := api.Resource{Kind: api.ResourceFargateProfile, Name: existing.ID}
			a.pruneOrList(resource.String(), profileRemoval(resource, api.Change{
				Title: "Delete " + resource.String(), Disruptive: true,
			}))
		}
	}

	unschedulable := a.live.CoreDNSUnschedulable ||
		a.live.NoKubeAccess && ptr.Deref(a.finalSettings().BootstrapSelfManagedAddons, true)
	if unschedulable && !a.hasNonFargateNodes() && slices.ContainsFunc(a.Spec.FargateProfiles, selectsCoreDNS) {
		a.Add(plan.MoveCoreDNS.New(api.Resource{}, struct{}{}, api.Change{Title: "Move CoreDNS to Fargate"}))
	}
}

// profileRemoval returns the action that evicts a profile's pods, and then deletes it.
func profileRemoval(profile api.Resource, change api.Change) api.Action {
	own := []api.Deletion{{ResourceRef: guard.AWSRef(profile.Kind, profile.Name)}}
	return plan.WithDeletes(plan.DeleteFargateProfile.New(profile, plan.DeleteIntent{Resource: profile}, change),
		plan.NewDeletes(own, guard.Evictions))
}

func (a *planner) createProfile(want api.FargateProfile, matches nameMatches[api.FargateProfile]) {
	profile := want
	title := "Create Fargate profile " + want.Name
	have := api.FargateProfile{Name: want.Name}
	if base := matches.base; base != nil {
		profile = plan.Overlay(base.Spec, want)
		have = base.Spec
		profile.Name = want.Name
		profile.Name = replacementProfileName(profile, base.ID, matches.superseded, a.live.FargateProfiles)
		title = fmt.Sprintf("Create Fargate profile %s to replace %s", profile.Name, base.ID)
	}
	profile.Tags = plan.OwnedTags(want.Name, profile.Tags)
	if profile.Subnets == nil {
		profile.Subnets = a.finalSettings().ResourcesVpcConfig.SubnetIDs
	}
	a.Add(plan.CreateFargateProfile.New(api.Resource{Kind: api.ResourceFargateProfile, Name: profile.Name}, profile,
		plan.WithFields(api.Change{Title: title}, plan.Diff(want, have), plan.MaxFields)))
}

func selectsCoreDNS(profile api.FargateProfile) bool {
	return plan.ProfileSelects(profile, "kube-system", map[string]string{
		"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns",
	})
}
