package eks

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/controlplane"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

// sharedServers holds the clusters that serve the light clusters, one per minor. They run until the sandbox stops.
type sharedServers struct {
	// mu is held while one starts or gets nodes. It is taken before the service's lock.
	mu      sync.Mutex
	byMinor map[string]*sharedServer
}

type sharedServer struct {
	*cluster
	groups map[string]bool
}

// lightPlaneFactory returns the planeFactory of a light cluster. At each version, the shared server gets nodes for the
// cluster's node groups.
func (s *Service) lightPlaneFactory(groups []scenario.NodeGroup) planeFactory {
	return func(c *cluster) (*controlplane.Plane, error) {
		c.light = true
		return s.config.Host.NewRelay(c.shape.ARN,
			func(_ context.Context, version string) (*controlplane.Plane, error) {
				return s.ensureSharedPlane(version, groups)
			})
	}
}

func (s *Service) populateLight(ctx context.Context, c *cluster, content seed) error {
	if err := c.plane.Run(ctx, content.Version); err != nil {
		return err
	}
	for _, g := range content.NodeGroups {
		if err := s.seedNodegroup(ctx, c, g, cmp.Or(g.Version, content.Version)); err != nil {
			return fmt.Errorf("node group %s: %w", g.Name, err)
		}
	}
	return s.activateSeeded(ctx, c, content)
}

// ensureSharedPlane starts the shared server of a minor if needed, and adds any missing node groups. It takes no
// context, since other callers wait for the same work. Closing the sandbox cancels it.
func (s *Service) ensureSharedPlane(version string, groups []scenario.NodeGroup) (*controlplane.Plane, error) {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	server := s.shared.byMinor[version]
	if server == nil {
		c, err := s.startShared(version)
		if err != nil {
			return nil, fmt.Errorf("start the shared API server of %s: %w", version, err)
		}
		server = &sharedServer{cluster: c, groups: map[string]bool{}}
		s.shared.byMinor[version] = server
	}
	for _, g := range groups {
		if server.groups[g.Name] {
			continue
		}
		if err := s.seedNodegroup(server.ctx, server.cluster, scenario.NodeGroup{Name: g.Name, Size: g.Size},
			version); err != nil {
			return nil, err
		}
		server.groups[g.Name] = true
		if err := server.workloads.WaitForRollouts(server.ctx, "", 2*time.Minute); err != nil {
			return nil, err
		}
	}
	return server.plane, nil
}

// startShared starts a shared server. Its cluster has a region that AWS does not have and a name that EKS rejects, so
// it collides with no other.
func (s *Service) startShared(version string) (*cluster, error) {
	key := clusterKey{account: "000000000000", region: "shared", name: "shared-" + version}
	settings := clusterSettings{Name: key.name, Version: version, Access: accessConfig{Mode: access.API}}
	done := make(chan error, 1)
	s.mu.Lock()
	c, err := s.register(key, settings, "", func(*cluster) (*controlplane.Plane, error) {
		return s.config.Host.NewPlane(key.name, access.SharedWebhook(s.lightAuthenticator))
	})
	if err == nil {
		c.tasks.Go(func() {
			err := s.boot(c.ctx, c, version)
			if err == nil {
				err = s.bootstrapDefaults(c.ctx, c, version, workloads.CoreAddons)
			}
			done <- err
		})
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if err := <-done; err != nil {
		s.remove(func(other *cluster) bool { return other == c })
		return nil, err
	}
	return c, nil
}

func (s *Service) lightAuthenticator(arn string) (access.Authenticator, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clusters {
		if c.light && c.shape.ARN == arn {
			return s.authenticator(c), true
		}
	}
	return access.Authenticator{}, false
}
