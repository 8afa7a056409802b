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

// Cluster describes the cluster that a group's instances join.
type Cluster struct {
	Name   string
	Scope  awsapi.Scope
	Client kubernetes.Interface
	// Version returns the cluster's current minor version.
	Version func() string
	// NodeTemplate returns the default node of a minor version.
	NodeTemplate func(version string) nodes.Template
	// IsRoleMapped reports whether the instances' role can log in as a node.
	IsRoleMapped func(context.Context) (bool, error)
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
	// surplusCause is why the group has one instance too many, if the desired capacity is not the reason.
	surplusCause string
	// lastWriter is the principal that last changed the group, for faults that match a principal.
	lastWriter string

	// scalingMu is held while launching or terminating, and guards the fields below.
	scalingMu sync.Mutex
	// running is false while the initial instances launch. They are exempt from faults and are not journalled.
	running bool
	// launches holds the result of each LaunchInstances call, by client token.
	launches map[string]launchResult
}

func (s *Service) newGroup(cluster Cluster, name string, network Network) *Group {
	g := &Group{
		service: s, cluster: cluster, name: name, network: network,
		created: time.Now().UTC().Truncate(time.Millisecond),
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
func (s *Service) Add(
	ctx context.Context, cluster Cluster, network Network, spec scenario.AutoScalingGroup,
) (*Group, error) {
	template, err := s.createTemplate(ctx, cluster, spec)
	if err != nil {
		return nil, err
	}
	g := s.newGroup(cluster, spec.Name, network)
	g.template = ec2api.TemplateRef{
		ID: template.ID, Name: template.Name, Version: cmp.Or(spec.LaunchTemplateVersion, "1"),
	}
	g.size = size{spec.Size, spec.Size, spec.Size}
	g.addTags(spec.Tags)
	if spec.WarmPool > 0 {
		g.pool = &warmPool{MinSize: spec.WarmPool, PoolState: "Stopped"}
	}
	if err := s.register(g); err != nil {
		return nil, err
	}
	// The initial instances always use version 1, as if they were launched before any later version existed.
	for range spec.Size {
		_, launchErr := g.launch(ctx, template, g.emptiestZone(g.instances), pending)
		err = cmp.Or(err, launchErr)
	}
	for range spec.WarmPool {
		_, launchErr := g.launch(ctx, template, g.emptiestZone(slices.Concat(g.instances, g.warm)), warmed)
		err = cmp.Or(err, launchErr)
	}
	if err = cmp.Or(err, g.reconcile(ctx)); err != nil {
		s.unregister(g)
		return nil, err
	}
	return g, nil
}

// createTemplate creates a launch template and returns its first version.
func (s *Service) createTemplate(
	ctx context.Context, cluster Cluster, spec scenario.AutoScalingGroup,
) (*ec2api.TemplateVersion, error) {
	version := cluster.Version()
	userData := fmt.Sprintf(nodeConfig, cluster.Name)
	content := []ec2api.TemplateContent{{ImageID: images.Optimized(version).ID, UserData: userData}}
	if spec.CustomAMI {
		content = []ec2api.TemplateContent{
			{ImageID: images.Custom(version).ID, UserData: userData},
			{ImageID: images.Custom(catalog.AddMinors(version, 1)).ID, UserData: userData},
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
	if other, err := s.findGroup(g.cluster.Scope, g.name); err == nil {
		return fmt.Errorf("cluster %s has a group of that name; names are unique in an account and region",
			other.cluster.Name)
	}
	s.groups = append(s.groups, g)
	return nil
}

func (s *Service) unregister(g *Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = slices.DeleteFunc(s.groups, func(other *Group) bool { return other == g })
}

// Run keeps the group at its desired capacity until ctx ends. It then removes the group, and leaves its instances in
// moto.
func (g *Group) Run(ctx context.Context) {
	defer g.service.unregister(g)
	g.scalingMu.Lock()
	g.running = true
	g.scalingMu.Unlock()
	// The next reconcile retries after any failure, such as a control plane restart. An idle one makes no request.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = g.reconcile(ctx) }, 200*time.Millisecond)
}

func (g *Group) reconcile(ctx context.Context) (err error) {
	g.scalingMu.Lock()
	defer g.scalingMu.Unlock()
	staying, leaving := g.advanceLifecycles()
	for _, i := range leaving {
		err = errors.Join(err, g.terminate(ctx, i))
	}
	for _, i := range staying {
		err = errors.Join(err, g.registerNode(ctx, i))
	}
	// Launch one instance per reconcile, so that the capacity is read again before each.
	if zone := g.scaleOut(); zone != "" {
		_, launchErr := g.launchCurrent(ctx, zone, pending)
		return errors.Join(err, launchErr)
	}
	return errors.Join(err, g.reconcileWarmPool(ctx))
}

// advanceLifecycles marks surplus instances as terminating, and puts pending ones in service.
func (g *Group) advanceLifecycles() (staying, leaving []*instance) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	// A rebalance terminates the old instance only once the new one is in service.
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

// scaleOut adds an instance from the warm pool if the group needs one. If the pool has none, or the group must
// rebalance, it returns the zone to launch in. A rebalance may exceed the maximum size.
func (g *Group) scaleOut() (zone string) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	live := g.liveInstances()
	switch {
	case g.suspended[launchProcess] || len(live) > g.size.desired:
		return ""
	case len(live) == g.size.desired:
		if g.suspended[rebalanceProcess] || !g.isUnbalanced() {
			return ""
		}
		g.surplusCause = rebalanceProcess
	}
	zone = g.emptiestZone(live)
	if g.surplusCause == "" && g.takeWarmInstance(zone) {
		return ""
	}
	return zone
}
