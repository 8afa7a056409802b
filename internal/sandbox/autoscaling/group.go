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
	"golang.org/x/sync/errgroup"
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
	// Behavior returns the cluster's current behaviour. It must not be called under the service's lock.
	Behavior func() scenario.Behavior
	Capacity *Capacity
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
	// wakeups makes Run reconcile before its next tick.
	wakeups chan struct{}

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
	activities []activity
	refreshes  []*refresh
	// gracePeriod and defaultWarmup are in seconds. They only give a refresh its default warm-up.
	gracePeriod   int
	defaultWarmup *int

	// scalingMu is held while launching, and guards the fields below.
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
		suspended: map[string]bool{}, launches: map[string]launchResult{}, wakeups: make(chan struct{}, 1),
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
	err = cmp.Or(g.launchInitial(ctx, template, spec.Size, pending),
		g.launchInitial(ctx, template, spec.WarmPool, warmed))
	if err = cmp.Or(err, g.reconcile(ctx)); err != nil {
		s.unregister(g)
		return nil, err
	}
	return g, nil
}

func (g *Group) launchInitial(ctx context.Context, source *ec2api.TemplateVersion, count int, state lifecycle) error {
	counts := spread(g.network.Zones, slices.Concat(g.instances, g.warm), count)
	for _, zone := range g.network.Zones {
		if _, err := g.launch(ctx, source, zone, state, counts[zone]); err != nil {
			return err
		}
	}
	return nil
}

// createTemplate creates a launch template and returns its first version.
func (s *Service) createTemplate(
	ctx context.Context, cluster Cluster, spec scenario.AutoScalingGroup,
) (*ec2api.TemplateVersion, error) {
	version := cmp.Or(spec.Version, cluster.Version())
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
	for ctx.Err() == nil {
		_ = g.reconcile(ctx)
		select {
		case <-ctx.Done():
		case <-g.wakeups:
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// wake makes Run reconcile now.
func (g *Group) wake() {
	select {
	case g.wakeups <- struct{}{}:
	default:
	}
}

func (g *Group) reconcile(ctx context.Context) error {
	staying, leaving := g.advanceLifecycles()
	var work errgroup.Group
	work.Go(func() error { return g.registerNodes(ctx, staying) })
	err := errors.Join(g.terminate(ctx, leaving...), work.Wait())

	g.scalingMu.Lock()
	defer g.scalingMu.Unlock()
	return errors.Join(err, g.scaleOut(ctx), g.reconcileWarmPool(ctx))
}

// advanceLifecycles marks surplus instances as terminating, and puts pending ones in service.
func (g *Group) advanceLifecycles() (staying, leaving []*instance) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	g.advanceRefresh()
	// A rebalance terminates the old instance only once the new one is in service.
	launching := slices.ContainsFunc(g.instances, func(i *instance) bool { return i.state == pending })
	if !g.suspended[terminateProcess] && (g.surplusCause == "" || !launching) {
		g.scaleIn()
		g.surplusCause = ""
	}
	for _, i := range g.instances {
		if i.state == pending {
			i.state, i.inServiceAt = inService, time.Now()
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

// scaleOut launches what the group lacks. As in AWS, what one zone has no capacity for goes to the others, and what
// none has stays unfilled. The caller holds scalingMu.
func (g *Group) scaleOut(ctx context.Context) error {
	for zones := slices.Clone(g.network.Zones); len(zones) > 0; {
		wanted, before := g.wantedLaunches(zones), len(zones)
		for _, zone := range slices.Sorted(maps.Keys(wanted)) {
			granted, shortage := g.reserve(zone, wanted[zone])
			if _, err := g.launchCurrent(ctx, zone, pending, granted); err != nil {
				return err
			}
			if shortage != nil {
				zones = slices.DeleteFunc(zones, func(other string) bool { return other == zone })
			}
		}
		if len(zones) == before {
			break
		}
	}
	return nil
}

// wantedLaunches takes what the group lacks from the warm pool, and returns how many more to launch in each of the
// given zones. A rebalance launches one, and may exceed the maximum size.
func (g *Group) wantedLaunches(zones []string) map[string]int {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	live, target := g.liveInstances(), g.targetSize()
	switch {
	case g.suspended[launchProcess] || len(live) > target:
		return nil
	case len(live) == target:
		emptiest := g.emptiestZone(live)
		paused := g.suspended[rebalanceProcess] || g.activeRefresh() != nil
		if paused || !g.isUnbalanced() || !slices.Contains(zones, emptiest) {
			return nil
		}
		g.surplusCause = rebalanceProcess
		return map[string]int{emptiest: 1}
	}
	for len(live) < target && g.takeWarmInstance(g.emptiestZone(live)) {
		live = g.liveInstances()
	}
	return spread(zones, live, target-len(live))
}

// reserve takes EC2's capacity for at most count instances. If it gets fewer, it records and returns why.
func (g *Group) reserve(zone string, count int) (granted int, shortage *launchError) {
	if granted, shortage = g.cluster.Capacity.take(g.name, zone, count); shortage != nil {
		g.recordShortage(shortage)
	}
	return granted, shortage
}
