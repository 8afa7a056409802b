package autoscaling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Cluster is what a group knows of the cluster that its instances join.
type Cluster struct {
	Name   string
	Scope  awsapi.Scope
	Client kubernetes.Interface
	// Version is the cluster's present minor.
	Version func() string
	// NodeTemplate describes a plain node of that minor.
	NodeTemplate func(version string) nodes.Template
	// Mapped says whether the instances' role can log in as a node.
	Mapped func(context.Context) (bool, error)
}

// Group is one Auto Scaling group.
type Group struct {
	// These never change.
	service   *Service
	cluster   Cluster
	name, arn string
	created   time.Time
	network   Network
	managed   bool

	// These are guarded by the service's lock.
	template  ec2api.TemplateRef
	size      size
	tags      []tag
	instances []*instance
	suspended map[string]bool
	// pool is nil if the group has no warm pool. warm are the instances in it.
	pool *warmPool
	warm []*instance
	// targetGroups and the classic balancers are replaced, never changed in place.
	targetGroups, balancers []string
	// surplusCause is why the group has an instance too many, if the desired capacity is not the reason.
	surplusCause string
	// writer is who last changed the group, for faults that match a principal.
	writer string

	// acting is held by whatever launches or terminates, and guards these.
	acting sync.Mutex
	// running is false for the first instances, which know no faults or journal.
	running bool
	// launches has the result of each LaunchInstances call, by its token.
	launches map[string]launchResult
}

func (s *Service) newGroup(cluster Cluster, name string, network Network) *Group {
	g := &Group{
		service: s, cluster: cluster, name: name, network: network, created: time.Now().UTC().Truncate(time.Millisecond),
		arn: fmt.Sprintf("arn:aws:autoscaling:%s:%s:autoScalingGroup:%s:autoScalingGroupName/%s",
			cluster.Scope.Region, cluster.Scope.Account, uuid.NewString(), name),
		suspended: map[string]bool{}, launches: map[string]launchResult{},
	}
	g.addTags(map[string]string{"kubernetes.io/cluster/" + cluster.Name: "owned"})
	return g
}

func (g *Group) addTags(tags map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		g.tags = append(g.tags, tag{g.name, groupResource, key, tags[key], true})
	}
}

// Add creates a group and its launch template, and returns once its instances
// have joined. Unless it fails, the caller must call Run.
func (s *Service) Add(ctx context.Context, cluster Cluster, network Network, spec scenario.AutoScalingGroup) (*Group, error) {
	template, err := s.createTemplate(ctx, cluster, spec)
	if err != nil {
		return nil, err
	}
	g := s.newGroup(cluster, spec.Name, network)
	g.template = ec2api.TemplateRef{ID: template.ID, Name: template.Name, Version: cmp.Or(spec.LaunchTemplateVersion, "1")}
	g.size = size{spec.Size, spec.Size, spec.Size}
	g.addTags(spec.Tags)
	if spec.WarmPool > 0 {
		g.pool = &warmPool{MinSize: spec.WarmPool, PoolState: "Stopped"}
	}
	if err := s.register(g); err != nil {
		return nil, err
	}
	// From version 1 whatever the group refers to, as they were launched before any later one was made.
	for range spec.Size {
		_, launchErr := g.launch(ctx, template, g.emptiest(g.instances), pending)
		err = cmp.Or(err, launchErr)
	}
	for range spec.WarmPool {
		_, launchErr := g.launch(ctx, template, g.emptiest(slices.Concat(g.instances, g.warm)), warmed)
		err = cmp.Or(err, launchErr)
	}
	if err = cmp.Or(err, g.pass(ctx)); err != nil {
		s.forget(g)
		return nil, err
	}
	return g, nil
}

// createTemplate returns the first version of a new launch template.
func (s *Service) createTemplate(ctx context.Context, cluster Cluster, spec scenario.AutoScalingGroup) (*ec2api.TemplateVersion, error) {
	version, userData := cluster.Version(), fmt.Sprintf(nodeConfig, cluster.Name)
	content := []ec2api.TemplateContent{{ImageID: images.Optimized(version).ID, UserData: userData}}
	if spec.CustomAMI {
		content = []ec2api.TemplateContent{
			{ImageID: images.Custom(version).ID, UserData: userData},
			{ImageID: images.Custom(catalog.Step(version, 1)).ID, UserData: userData},
		}
	}
	name, err := s.Templates.Create(ctx, cluster.Scope, cluster.Name+"-"+spec.Name, content...)
	if err != nil {
		return nil, err
	}
	return s.Templates.Describe(ctx, cluster.Scope, ec2api.TemplateRef{Name: name, Version: "1"})
}

const nodeConfig = `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec: {cluster: {name: %q}}
`

func (s *Service) register(g *Group) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other, err := s.named(g.cluster.Scope, g.name); err == nil {
		return fmt.Errorf("cluster %s has a group of that name; names are unique in an account and region", other.cluster.Name)
	}
	s.groups = append(s.groups, g)
	return nil
}

func (s *Service) forget(g *Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = slices.DeleteFunc(s.groups, func(other *Group) bool { return other == g })
}

// Run keeps the group at its desired capacity until ctx ends. The group then goes, and its instances stay in moto.
func (g *Group) Run(ctx context.Context) {
	defer g.service.forget(g)
	g.acting.Lock()
	g.running = true
	g.acting.Unlock()
	// Any failure, such as an upgrade, is repaired by the next pass. A pass with nothing to do makes no request.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = g.pass(ctx) }, 200*time.Millisecond)
}

func (g *Group) pass(ctx context.Context) (err error) {
	g.acting.Lock()
	defer g.acting.Unlock()
	staying, leaving := g.advance()
	for _, i := range leaving {
		err = errors.Join(err, g.terminate(ctx, i))
	}
	for _, i := range staying {
		err = errors.Join(err, g.join(ctx, i))
	}
	// One a pass, so that the capacity is read again before each.
	if zone := g.scaleOut(); zone != "" {
		_, launchErr := g.launchCurrent(ctx, zone, pending)
		return errors.Join(err, launchErr)
	}
	return errors.Join(err, g.tendPool(ctx))
}

// advance marks the surplus instances, and puts the pending ones in service.
func (g *Group) advance() (staying, leaving []*instance) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	// A rebalance ends the old instance only once the new one is in service.
	launching := slices.ContainsFunc(g.instances, func(i *instance) bool { return i.state == pending })
	if !g.suspended[terminateProcess] && (g.surplusCause == "" || !launching) {
		g.scaleIn()
		g.surplusCause = ""
	}
	for _, i := range g.instances {
		if i.state == pending {
			i.state = inService
			g.addToTargetGroups(i)
		}
		if i.state == terminating {
			leaving = append(leaving, i)
		} else {
			staying = append(staying, i)
		}
	}
	return staying, leaving
}

// scaleOut returns the zone in which to launch an instance, if the group lacks one or must rebalance, and the warm
// pool has none to give. A rebalance may exceed the maximum size.
func (g *Group) scaleOut() (zone string) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	live := g.live()
	switch {
	case g.suspended[launchProcess] || len(live) > g.size.desired:
		return ""
	case len(live) == g.size.desired:
		if g.suspended[rebalanceProcess] || !g.unbalanced() {
			return ""
		}
		g.surplusCause = rebalanceProcess
	}
	if zone = g.emptiest(live); g.surplusCause == "" && g.takeWarm(zone) {
		return ""
	}
	return zone
}
