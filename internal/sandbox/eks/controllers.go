package eks

import (
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/controllers"
)

// controllersOf returns the simulated controllers' view of a cluster.
func (s *Service) controllersOf(c *cluster) controllers.Cluster {
	return controllers.Cluster{
		Name: c.key.name, Account: c.key.account, Region: c.key.region,
		Client: c.plane.Client, Dynamic: c.workloads.Dynamic(), Moto: s.config.Moto, Events: s.config.Events,
		Targets: s.config.Targets, Version: s.versionReader(c), NodeTemplate: c.nodeTemplate,
		Images: s.config.Images, Network: s.controllerNetwork(c),
		Delay: func() time.Duration {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.behavior(c.key.name).ControllerDelay.Duration
		},
		HasCapability: func(kind string) bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			found := c.capabilityOfType(kind)
			return found != nil && found.Status == active
		},
	}
}
