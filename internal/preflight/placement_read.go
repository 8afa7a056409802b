package preflight

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/spec"
)

// template is what a Deployment or StatefulSet says that its pods do not.
type template struct {
	// controller is set if it has one, such as an operator's object.
	controller *metav1.OwnerReference
	// nodeName is on every running pod, so only the template tells whether the scheduler chose it.
	nodeName   string
	autoscaler bool
}

func templateOf(object metav1.Object, pod corev1.PodSpec, ready int32) template {
	t := template{nodeName: pod.NodeName, controller: metav1.GetControllerOf(object)}
	t.autoscaler = ready > 0 && slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image+" "+c.Name, "cluster-autoscaler")
	})
	return t
}

func readTemplates(ctx context.Context, client *kube.Client) (map[workload]template, error) {
	templates, apps := map[workload]template{}, client.Typed().AppsV1()
	err := kube.Each(ctx, apps.Deployments("").List, metav1.ListOptions{}, func(d *appsv1.Deployment) {
		templates[workload{"Deployment", d.Namespace, d.Name}] = templateOf(d, d.Spec.Template.Spec, d.Status.ReadyReplicas)
	})
	if err != nil {
		return nil, err
	}
	err = kube.Each(ctx, apps.StatefulSets("").List, metav1.ListOptions{}, func(set *appsv1.StatefulSet) {
		templates[workload{"StatefulSet", set.Namespace, set.Name}] = templateOf(set, set.Spec.Template.Spec, set.Status.ReadyReplicas)
	})
	return templates, err
}

// readPlacing reads what it takes to place some pods.
func (s *survey) readPlacing(ctx context.Context, pods []pod) (*placing, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	p := &placing{compute: compute{reach: s.Reach, now: time.Now()}, pods: pods}
	p.profiles = sync.OnceValues(func() ([]spec.FargateProfile, error) { return s.readProfiles(ctx) })
	p.readOwner = func(ref spec.ObjectRef) (kube.PodOwner, error) { return client.ReadPodOwner(ctx, ref) }
	if p.nodes, err = s.nodes(); err != nil {
		return nil, err
	}
	if p.templates, err = readTemplates(ctx, client); err != nil {
		return nil, err
	}
	volumes, err := s.volumes()
	if err != nil {
		return nil, err
	}
	p.completeNeeds(volumes)
	if p.pools, err = readPools(ctx, client); err != nil {
		return nil, err
	}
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

// readProfiles returns the Fargate profiles that there will be.
func (s *survey) readProfiles(ctx context.Context) ([]spec.FargateProfile, error) {
	described, err := s.Cluster.AWS.Profiles(ctx, s.Cluster.Name)
	profiles := slices.Clone(s.Reach.After.CreatedProfiles)
	for _, profile := range described {
		if held := observe.ProfileOf(profile); held.Usable() && !slices.Contains(s.Reach.DeletedProfiles, held.ID) {
			profiles = append(profiles, held.Spec)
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
