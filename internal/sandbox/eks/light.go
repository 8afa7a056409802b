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

// sharedServers are the clusters behind the light ones, one for each minor. They last as long as the sandbox.
type sharedServers struct {
	// mu is held while one starts or gets nodes. It is taken before the service's lock.
	mu      sync.Mutex
	byMinor map[string]*sharedServer
}

type sharedServer struct {
	*cluster
	groups map[string]bool
}

// relayFor makes a cluster light. Wherever it goes, it finds nodes of its groups on that version.
func (s *Service) relayFor(groups []scenario.NodeGroup) planeMaker {
	return func(c *cluster) (*controlplane.Plane, error) {
		c.light = true
		return s.config.Host.NewRelay(c.shape.ARN, func(_ context.Context, version string) (*controlplane.Plane, error) {
			return s.sharedPlane(version, groups)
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
	return s.publish(ctx, c, content)
}

// sharedPlane heeds no caller's context, since others wait for the same work. Closing the sandbox ends it.
func (s *Service) sharedPlane(version string, groups []scenario.NodeGroup) (*controlplane.Plane, error) {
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
		if err := s.seedNodegroup(server.life, server.cluster, scenario.NodeGroup{Name: g.Name, Size: g.Size}, version); err != nil {
			return nil, err
		}
		server.groups[g.Name] = true
		if err := server.workloads.Settle(server.life, "", 2*time.Minute); err != nil {
			return nil, err
		}
	}
	return server.plane, nil
}

// startShared registers its cluster in a region that AWS does not have, and under a name that EKS refuses.
func (s *Service) startShared(version string) (*cluster, error) {
	key := clusterKey{account: "000000000000", region: "shared", name: "shared-" + version}
	settings := clusterSettings{Name: key.name, Version: version, Access: accessConfig{Mode: access.API}}
	done := make(chan error, 1)
	s.mu.Lock()
	c, err := s.register(key, settings, "", func(*cluster) (*controlplane.Plane, error) {
		return s.config.Host.NewPlane(key.name, access.SharedWebhook(s.lightLogins))
	})
	if err == nil {
		c.tasks.Go(func() {
			err := s.boot(c.life, c, version)
			if err == nil {
				err = s.bootstrapDefaults(c.life, c, version, workloads.CoreAddons)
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

func (s *Service) lightLogins(arn string) (access.Logins, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clusters {
		if c.light && c.shape.ARN == arn {
			return s.logins(c), true
		}
	}
	return access.Logins{}, false
}
