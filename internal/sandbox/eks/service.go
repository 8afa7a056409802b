// Package eks is the sandbox's EKS API.
//
// One mutex guards all state. Handlers run under it and must not block: slow
// reads belong in a route's prepare step, and slow writes in an operation.
package eks

import (
	"fmt"
	"net/http"
	"sync"

	"github.com/eksflow/eksflow/internal/sandbox/accounts"
	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/controlplane"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/iamapi"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/network"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

// DefaultRegion is where a scenario's clusters are, unless they say otherwise.
const DefaultRegion = "us-west-2"

// Config is what a Service needs.
type Config struct {
	Seed      uint64
	Catalog   catalog.Catalog
	Images    *images.Store
	Host      *controlplane.Host
	Directory *iam.Directory
	// DefaultCreator is the ARN that administers a scenario's clusters, unless they name another.
	DefaultCreator string
	Moto           awsapi.Moto
	Templates      *ec2api.Templates
	AutoScaling    *autoscaling.Service
	Targets        *targets.Registry
	Faults         *fault.Set
	Events         *journal.Writer[journal.Event]
	Kube           *journal.Writer[journal.KubeRequest]
	Accounts       *accounts.Registry
	Roles          *iamapi.Service
	Networks       *network.Service
	// Subnets exist in every account but the empty ones, even while no cluster uses them.
	Subnets []string
}

// Service holds every account's clusters.
type Service struct {
	config Config

	// deleted tracks the clusters that DeleteCluster is still stopping.
	deleted sync.WaitGroup

	shared sharedServers

	catalogsMu sync.Mutex
	// catalogs has the catalog of each region in which an add-on version has been published.
	catalogs map[string]catalog.Catalog

	mu       sync.Mutex
	closed   bool
	clusters map[clusterKey]*cluster
	// behaviors is keyed by cluster name, with the sandbox's default under "".
	behaviors map[string]scenario.Behavior
}

type clusterKey struct {
	account, region, name string
}

func (k clusterKey) arn(resource string) string {
	return fmt.Sprintf("arn:aws:eks:%s:%s:%s", k.region, k.account, resource)
}

func (k clusterKey) scope() awsapi.Scope { return awsapi.Scope{Account: k.account, Region: k.region} }

// New returns a service without clusters.
func New(config Config) *Service {
	return &Service{
		config: config, clusters: map[clusterKey]*cluster{}, behaviors: map[string]scenario.Behavior{},
		shared: sharedServers{byMinor: map[string]*sharedServer{}},
	}
}

// SetBehavior merges b into the behaviour of clusters of that name, or into the default if it is empty.
func (s *Service) SetBehavior(name string, b scenario.Behavior) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behaviors[name] = s.behaviors[name].Merge(b)
}

// behavior returns a cluster's behaviour with every default filled in. The caller holds the lock.
func (s *Service) behavior(name string) scenario.Behavior {
	return scenario.DefaultBehavior().Merge(s.behaviors[""]).Merge(s.behaviors[name])
}

// DefaultBehavior returns the behaviour of whatever has none of its own.
func (s *Service) DefaultBehavior() scenario.Behavior {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.behavior("")
}

// readBehavior is like behavior, for callers that do not hold the lock.
func (s *Service) readBehavior(c *cluster) scenario.Behavior {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.behavior(c.key.name)
}

// Kubeconfig returns an administrator's kubeconfig that connects directly to a cluster's API server.
func (s *Service) Kubeconfig(name string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.findCluster(name)
	if err != nil {
		return nil, err
	}
	return c.plane.Kubeconfig(), nil
}

// findCluster returns the only cluster with the given name, in any account and region. The caller holds the lock.
func (s *Service) findCluster(name string) (*cluster, error) {
	var found []*cluster
	for key, c := range s.clusters {
		if key.name == name {
			found = append(found, c)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%d clusters are named %q, want exactly one", len(found), name)
	}
	return found[0], nil
}

// RemoveCluster stops and removes the clusters with the given name, in every account and region.
func (s *Service) RemoveCluster(name string) {
	s.removeWith((*cluster).recycle, func(c *cluster) bool { return c.key.name == name })
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.behaviors, name)
}

// Close stops every cluster and refuses new ones.
func (s *Service) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.remove(func(*cluster) bool { return true })
	s.deleted.Wait()
}

func (s *Service) remove(selects func(*cluster) bool) { s.removeWith((*cluster).stop, selects) }

func (s *Service) removeWith(stop func(*cluster), selects func(*cluster) bool) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, c := range s.clusters {
		if selects(c) {
			delete(s.clusters, key)
			stopping.Go(func() { stop(c) })
		}
	}
}

func invalidParameter(format string, args ...any) error {
	return awsapi.Errorf(http.StatusBadRequest, "InvalidParameterException", format, args...)
}

func invalidRequest(format string, args ...any) error {
	return awsapi.Errorf(http.StatusBadRequest, "InvalidRequestException", format, args...)
}

func limitExceeded(format string, args ...any) error {
	return awsapi.Errorf(http.StatusBadRequest, "ResourceLimitExceededException", format, args...)
}

func notFound(format string, args ...any) error {
	return awsapi.Errorf(http.StatusNotFound, "ResourceNotFoundException", format, args...)
}

func inUse(format string, args ...any) error {
	return awsapi.Errorf(http.StatusConflict, "ResourceInUseException", format, args...)
}
