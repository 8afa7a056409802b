package eks

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	authnv1 "k8s.io/api/authentication/v1"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/apiproxy"
	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/controlplane"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/network"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

// cluster holds one cluster's API state and the components that run for it.
type cluster struct {
	// These are guarded by the service's lock.
	shape        clusterShape
	history      updateHistory
	nodegroups   map[string]*nodegroup
	addons       map[string]*addon
	profiles     map[string]*fargateProfile
	identities   map[string]*podIdentity
	capabilities map[string]*capability
	replies      map[string]awsapi.Reply
	// After an update, writes are refused until busyUntil.
	busyUntil time.Time
	// upgradedAt is when the last version change ended, if that was an upgrade.
	upgradedAt time.Time
	insights   insights
	// subnets holds the subnets that the cluster and its node groups have named, if it has a VPC of its own.
	subnets map[string]network.Subnet
	// hasInterfaces is set while the control plane has interfaces and a security group in that VPC.
	hasInterfaces bool

	// These never change.
	key            clusterKey
	light          bool
	access         *access.Table
	plane          *controlplane.Plane
	workloads      workloads.Cluster
	nodeController *nodes.Controller
	fargate        *nodes.Fargate
	autoMode       *nodes.AutoMode
	capacity       autoscaling.Capacity
	// ctx is cancelled when the cluster is removed. tasks are the goroutines that end with it.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// proxy is set by the task that creates the cluster.
	proxy *apiproxy.Proxy
}

// register adds a cluster that is CREATING and runs nothing yet. The caller holds the lock.
func (s *Service) register(
	key clusterKey, settings clusterSettings, creator string, newPlane planeFactory,
) (*cluster, error) {
	if s.closed {
		return nil, errors.New("the sandbox is stopping")
	}
	if s.clusters[key] != nil {
		return nil, inUse("Cluster already exists with name: %s", key.name)
	}
	c := &cluster{
		key: key, access: access.NewTable(settings.Access.Mode, creator),
		nodegroups: map[string]*nodegroup{}, addons: map[string]*addon{}, replies: map[string]awsapi.Reply{},
		profiles: map[string]*fargateProfile{}, identities: map[string]*podIdentity{},
		capabilities: map[string]*capability{}, subnets: map[string]network.Subnet{},
		shape: clusterShape{
			clusterSettings: settings, ARN: key.arn("cluster/" + key.name), CreatedAt: now(),
			Status: creating, PlatformVersion: platformVersion(settings.Version), Health: healthy(),
		},
	}
	var err error
	if c.plane, err = newPlane(c); err != nil {
		return nil, err
	}
	if c.workloads, err = workloads.Connect(c.plane.Config, c.plane.Client); err == nil {
		err = s.prepareCompute(c)
	}
	if err != nil {
		c.plane.Close()
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	s.clusters[key] = c
	return c, nil
}

// planeFactory prepares the control plane of a cluster that is being registered.
type planeFactory func(*cluster) (*controlplane.Plane, error)

func (s *Service) newDedicatedPlane(c *cluster) (*controlplane.Plane, error) {
	webhook := s.authenticator(c).Webhook()
	if plane := s.config.Host.TakeIdlePlane(c.shape.Version, webhook); plane != nil {
		return plane, nil
	}
	return s.config.Host.NewPlane(c.key.name, webhook)
}

func (s *Service) newCachingPlane(c *cluster) (*controlplane.Plane, error) {
	plane, err := s.config.Host.NewPlane(c.key.name, s.authenticator(c).Webhook())
	if err == nil {
		plane.WatchCache = true
	}
	return plane, err
}

func (s *Service) authenticator(c *cluster) access.Authenticator {
	return access.Authenticator{Table: c.access,
		Identify: func(ctx context.Context, token string) (authnv1.UserInfo, error) {
			login, err := s.verifyToken(c.key.name, token)
			if err != nil {
				return authnv1.UserInfo{}, err
			}
			return c.access.User(ctx, c.plane.Client, login.Identity)
		}}
}

func (s *Service) verifyToken(cluster, token string) (iam.Login, error) {
	s.mu.Lock()
	lifetime := s.behavior(cluster).TokenLifetime.Duration
	s.mu.Unlock()
	return s.config.Directory.VerifyToken(token, cluster, lifetime)
}

// boot starts the control plane, the simulated kubelets and the simulated controllers.
func (s *Service) boot(ctx context.Context, c *cluster, version string) error {
	if err := c.plane.Run(ctx, version); err != nil {
		return err
	}
	podShutdown := func() time.Duration { return s.readBehavior(c).PodShutdown.Duration }
	c.tasks.Go(func() { nodes.RunKubelets(c.ctx, c.plane.Client, c.fargate, podShutdown) })
	c.tasks.Go(func() { c.nodeController.Run(c.ctx) })
	c.tasks.Go(func() { c.autoMode.Run(c.ctx) })
	c.tasks.Go(func() { s.controllersOf(c).Run(c.ctx) })
	// The API server creates kube-system just after it turns ready.
	return c.workloads.WaitForSystemNamespace(ctx)
}

// bootstrapDefaults installs the default versions of those add-ons, unmanaged.
func (s *Service) bootstrapDefaults(ctx context.Context, c *cluster, version string, names []string) error {
	for _, name := range names {
		if build := s.config.Catalog.DefaultAddonVersion(name, version); build != "" {
			if err := s.bootstrap(ctx, c, workloads.Addon{Name: name, Version: build}); err != nil {
				return err
			}
		}
	}
	return nil
}

// bootstrap installs an add-on that a cluster starts with.
func (s *Service) bootstrap(ctx context.Context, c *cluster, addon workloads.Addon) error {
	s.mu.Lock()
	addon.EC2Only = addon.Name == "coredns" && *s.behavior(c.key.name).CoreDNSEC2Annotation
	s.mu.Unlock()
	return c.workloads.Install(ctx, addon, workloads.Overwrite)
}

// activate opens the public endpoint and marks the cluster ACTIVE. Both happen together, so that a timed fault at the
// endpoint cannot expire before a client meets it. The caller holds the lock.
func (s *Service) activate(c *cluster) error {
	opened, err := apiproxy.Open(apiproxy.Config{
		Cluster: c.key.name, Plane: c.plane, Faults: s.config.Faults, Journal: s.config.Kube,
		Identify: func(token string) iam.Login {
			login, _ := s.verifyToken(c.key.name, token) // the API server rejects a bad token
			return login
		},
	})
	if err != nil {
		return err
	}
	c.proxy = opened
	c.shape.Status = active
	c.shape.Endpoint = opened.URL()
	c.shape.Authority.Data = c.plane.PKI.CA
	id := strings.ToUpper(strings.ReplaceAll(uuid.NewString(), "-", ""))
	c.shape.Identity.OIDC.Issuer = "https://oidc.eks." + c.key.region + ".amazonaws.com/id/" + id
	return nil
}

// stop ends everything that runs for the cluster. The caller has unregistered it, and does not hold the lock.
func (c *cluster) stop() {
	c.stopTasks()
	c.plane.Close()
}

// recycle is like stop, but may keep the API server for another cluster.
func (c *cluster) recycle() {
	c.stopTasks()
	c.plane.Recycle()
}

func (c *cluster) stopTasks() {
	c.cancel()
	c.tasks.Wait()
	if c.proxy != nil {
		c.proxy.Close()
	}
}
