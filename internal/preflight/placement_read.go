package preflight

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/spec"
)

// readPlacing reads what it takes to place some pods.
func (s *survey) readPlacing(ctx context.Context, pods []pod) (*placing, error) {
	p := &placing{compute: compute{reach: s.Reach, now: time.Now()}, pods: pods}
	p.profiles = s.remainingProfiles
	p.readOwner = func(ref spec.ObjectRef) (kube.PodOwner, error) { return s.readPodOwner(ctx, ref) }
	var err error
	if p.nodes, err = s.nodes(); err != nil {
		return nil, err
	}
	if p.templates, err = s.controllers(); err != nil {
		return nil, err
	}
	volumes, err := s.volumes()
	if err != nil {
		return nil, err
	}
	p.completeNeeds(volumes)
	pools, err := s.nodePools()
	if err != nil {
		return nil, err
	}
	classes, err := s.nodeClasses()
	if err != nil {
		return nil, err
	}
	p.pools = withClassZones(pools, classes)
	if p.groups, err = s.readGroups(ctx); err != nil {
		return nil, err
	}
	if subnets := p.subnetsThatMatter(); len(subnets) > 0 {
		p.zones, err = s.Cluster.AWS.SubnetZones(ctx, subnets)
	}
	return p, err
}

func (s *survey) readGroups(ctx context.Context) (map[string]spec.NodeGroup, error) {
	described, err := s.Cluster.AWS.NodeGroups(ctx, s.Cluster.Name)
	groups := map[string]spec.NodeGroup{}
	for _, group := range described {
		if held := observe.GroupOf(group); held.Usable() {
			groups[held.ID] = held.Spec
		}
	}
	return groups, err
}

// remainingProfiles returns the Fargate profiles that will exist after the plan.
func (s *survey) remainingProfiles() ([]spec.FargateProfile, error) {
	existing, err := s.fargateProfiles()
	profiles := slices.Clone(s.Reach.After.CreatedProfiles)
	for _, profile := range existing {
		if !slices.Contains(s.Reach.DeletedProfiles, profile.Name) {
			profiles = append(profiles, profile)
		}
	}
	return profiles, err
}

// completeNeeds adds to the pods' needs what their templates and volumes say.
func (p *placing) completeNeeds(volumes []*corev1.PersistentVolume) {
	byClaim := map[string]*corev1.PersistentVolume{}
	for _, pv := range volumes {
		// A released volume still names its old claim, which may have a namesake by now.
		if pv.Status.Phase != corev1.VolumeReleased && pv.Status.Phase != corev1.VolumeFailed {
			byClaim[claimOf(pv)] = withAffinity(pv)
		}
	}
	for _, pod := range p.pods {
		pod.needs.nodeName = p.templates[pod.owner].nodeName
		for _, claim := range pod.needs.claims {
			if pv := byClaim[claim]; pv != nil {
				pod.needs.volumes = append(pod.needs.volumes, pv)
			}
		}
	}
	for _, t := range p.templates {
		p.autoscaled = p.autoscaled || t.autoscaler
	}
}

// subnetsThatMatter is empty unless a pod asks about zones.
func (p *placing) subnetsThatMatter() (subnets []string) {
	isZone := func(r corev1.NodeSelectorRequirement) bool { return canonical(r.Key) == corev1.LabelTopologyZone }
	if !slices.ContainsFunc(p.pods, func(pod pod) bool { return slices.ContainsFunc(pod.needs.requirements(), isZone) }) {
		return nil
	}
	for _, group := range p.groups {
		subnets = append(subnets, group.Subnets...)
	}
	for _, group := range p.reach.After.Created {
		subnets = append(subnets, group.Subnets...)
	}
	slices.Sort(subnets)
	return slices.Compact(subnets)
}

// toPlace returns the pods that will be made again and need a node. One that is Pending has none to lose.
func toPlace(pods []pod) (placed []pod) {
	for _, p := range pods {
		if p.needs != nil && p.running && p.owner != (workload{}) {
			placed = append(placed, p)
		}
	}
	return placed
}

// maxOwners ends a chain of owners that runs in a circle.
const maxOwners = 10

// topOwner names a pod's workload as the health gates do.
func (p *placing) topOwner(of pod) (workload, error) {
	top, next := of.owner, p.templates[of.owner].controller
	if own := of.needs.controller; own.Kind == top.kind && isCustom(own) {
		next = own
	}
	for i := 0; next != nil && i < maxOwners; i++ {
		top = workload{next.Kind, of.namespace, next.Name}
		if !isCustom(next) {
			break
		}
		owner, err := p.readOwner(spec.ObjectRef{APIVersion: next.APIVersion, Kind: next.Kind, Namespace: of.namespace, Name: next.Name})
		if err != nil {
			return top, err
		}
		next = owner.Controller
	}
	return top, nil
}

func isCustom(owner *metav1.OwnerReference) bool { return strings.Contains(owner.APIVersion, ".") }
