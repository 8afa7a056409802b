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
	"github.com/eksflow/eksflow/workflows/api"
)

// newScheduler reads what is needed to schedule some pods.
func (s *clusterState) newScheduler(ctx context.Context, pods []pod) (*scheduler, error) {
	p := &scheduler{compute: compute{scope: s.Scope, now: time.Now()}, pods: pods}
	p.profiles = s.remainingProfiles
	p.readOwner = func(ref api.ObjectRef) (kube.PodOwner, error) { return s.readPodOwner(ctx, ref) }
	var err error
	if p.nodes, err = s.nodes(); err != nil {
		return nil, err
	}
	if p.controllers, err = s.controllers(); err != nil {
		return nil, err
	}
	volumes, err := s.volumes()
	if err != nil {
		return nil, err
	}
	p.completeConstraints(volumes)
	pools, err := s.nodePools()
	if err != nil {
		return nil, err
	}
	classes, err := s.nodeClasses()
	if err != nil {
		return nil, err
	}
	p.pools = withClassZones(pools, classes)
	if p.groups, err = s.listNodeGroups(ctx); err != nil {
		return nil, err
	}
	if subnets := p.subnetsToResolve(); len(subnets) > 0 {
		p.zones, err = s.Cluster.AWS.SubnetZones(ctx, subnets)
	}
	return p, err
}

func (s *clusterState) listNodeGroups(ctx context.Context) (map[string]api.NodeGroup, error) {
	described, err := s.Cluster.AWS.NodeGroups(ctx, s.Cluster.Name)
	groups := map[string]api.NodeGroup{}
	for _, group := range described {
		if observed := observe.NodeGroupOf(group); observed.IsUsable() {
			groups[observed.ID] = observed.Spec
		}
	}
	return groups, err
}

// remainingProfiles returns the Fargate profiles that will exist after the plan.
func (s *clusterState) remainingProfiles() ([]api.FargateProfile, error) {
	existing, err := s.fargateProfiles()
	profiles := slices.Clone(s.Scope.After.CreatedProfiles)
	for _, profile := range existing {
		if !slices.Contains(s.Scope.DeletedProfiles, profile.Name) {
			profiles = append(profiles, profile)
		}
	}
	return profiles, err
}

// completeConstraints adds what the pods' templates and volumes require, and notes whether Cluster Autoscaler runs.
func (p *scheduler) completeConstraints(volumes []*corev1.PersistentVolume) {
	byClaim := map[string]*corev1.PersistentVolume{}
	for _, pv := range volumes {
		// A released volume still names its old claim, and a new claim may have the same name.
		if pv.Status.Phase != corev1.VolumeReleased && pv.Status.Phase != corev1.VolumeFailed {
			byClaim[claimOf(pv)] = withAffinity(pv)
		}
	}
	for _, pod := range p.pods {
		pod.constraints.nodeName = p.controllers[pod.owner].nodeName
		for _, claim := range pod.constraints.claims {
			if pv := byClaim[claim]; pv != nil {
				pod.constraints.volumes = append(pod.constraints.volumes, pv)
			}
		}
	}
	for _, t := range p.controllers {
		p.autoscaled = p.autoscaled || t.autoscaler
	}
}

// subnetsToResolve returns the node groups' subnets, or none if no pod selects on zones.
func (p *scheduler) subnetsToResolve() (subnets []string) {
	isZone := func(r corev1.NodeSelectorRequirement) bool { return canonicalLabel(r.Key) == corev1.LabelTopologyZone }
	if !slices.ContainsFunc(p.pods, func(pod pod) bool {
		return slices.ContainsFunc(pod.constraints.requirements(), isZone)
	}) {
		return nil
	}
	for _, group := range p.groups {
		subnets = append(subnets, group.Subnets...)
	}
	for _, group := range p.scope.After.Created {
		subnets = append(subnets, group.Subnets...)
	}
	slices.Sort(subnets)
	return slices.Compact(subnets)
}

// podsToSchedule returns the running pods that will be recreated and need a node. A Pending pod has no node to lose.
func podsToSchedule(pods []pod) (toSchedule []pod) {
	for _, p := range pods {
		if p.constraints != nil && p.running && p.owner != (workload{}) {
			toSchedule = append(toSchedule, p)
		}
	}
	return toSchedule
}

// maxOwners bounds the walk up a chain of owners, which could be a cycle.
const maxOwners = 10

// topOwner returns a pod's top-level owner, as the health gates name it.
func (p *scheduler) topOwner(of pod) (workload, error) {
	top := of.owner
	next := p.controllers[of.owner].controller
	if own := of.constraints.controller; own.Kind == top.kind && isCustomResource(own) {
		next = own
	}
	for i := 0; next != nil && i < maxOwners; i++ {
		top = workload{next.Kind, of.namespace, next.Name}
		if !isCustomResource(next) {
			break
		}
		owner, err := p.readOwner(api.ObjectRef{
			APIVersion: next.APIVersion, Kind: next.Kind, Namespace: of.namespace, Name: next.Name,
		})
		if err != nil {
			return top, err
		}
		next = owner.Controller
	}
	return top, nil
}

func isCustomResource(owner *metav1.OwnerReference) bool {
	return strings.Contains(owner.APIVersion, ".")
}
