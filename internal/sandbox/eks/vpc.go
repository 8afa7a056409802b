package eks

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/controllers"
	"github.com/eksflow/eksflow/internal/sandbox/network"
)

// hasOwnVPC reports whether the cluster is in a VPC that a caller created. The caller holds the lock.
func (c *cluster) hasOwnVPC() bool { return c.shape.VPC.VPCID != "" && c.shape.VPC.VPCID != VPCID }

// rememberSubnets records the subnets of a request that has been accepted. The caller holds the lock.
func (c *cluster) rememberSubnets(r *request) {
	if c.hasOwnVPC() {
		maps.Copy(c.subnets, r.subnets)
	}
}

// joinVPC gives a new cluster its security group and interfaces, unless it is in the shared VPC.
func (s *Service) joinVPC(ctx context.Context, c *cluster, vpc string) error {
	if vpc == VPCID {
		return nil
	}
	id, err := s.config.Networks.CreateClusterGroup(ctx, c.key.scope(), vpc, c.key.name)
	s.mu.Lock()
	defer s.mu.Unlock()
	c.shape.VPC.ClusterGroupID, c.hasInterfaces = id, err == nil
	return err
}

// leaveVPC removes what joinVPC made. It waits first, since EKS keeps them until the end of the deletion.
func (s *Service) leaveVPC(ctx context.Context, c *cluster, wait time.Duration) error {
	s.mu.Lock()
	joined, group := c.hasInterfaces, c.shape.VPC.ClusterGroupID
	s.mu.Unlock()
	if !joined {
		return nil
	}
	sleep(ctx, wait)
	s.mu.Lock()
	c.hasInterfaces = false
	s.mu.Unlock()
	return s.config.Networks.DeleteClusterGroup(ctx, c.key.scope(), group)
}

// Interfaces returns the interfaces of the control planes and managed nodes that are in a VPC of their own.
func (s *Service) Interfaces(scope awsapi.Scope) (all []network.Interface) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, c := range s.clusters {
		if key.scope() != scope || !c.hasInterfaces {
			continue
		}
		vpc := c.shape.VPC
		for _, subnet := range vpc.SubnetIDs[:2] {
			all = append(all, network.Interface{
				VPC: vpc.VPCID, Subnet: subnet, Description: "Amazon EKS " + key.name,
				Groups: []string{vpc.ClusterGroupID},
			})
		}
		for _, g := range c.nodegroups {
			all = append(all, c.nodeInterfaces(g.shape.nodegroupSettings)...)
		}
	}
	return all
}

func (c *cluster) nodeInterfaces(g nodegroupSettings) (all []network.Interface) {
	for instance, zone := range g.instances.InstanceZones() {
		at := slices.IndexFunc(g.Subnets, func(id string) bool { return c.subnets[id].Zone == zone })
		subnet := c.subnets[g.Subnets[max(at, 0)]]
		all = append(all, network.Interface{
			VPC: subnet.VPC, Subnet: subnet.ID, Instance: instance, Public: subnet.AssignsPublicIPs,
			Groups: []string{c.shape.VPC.ClusterGroupID},
			Tags: map[string]string{
				"eks:cluster-name": c.key.name, "eks:nodegroup-name": g.Name,
				"cluster.k8s.amazonaws.com/name": c.key.name, "node.k8s.amazonaws.com/instance_id": instance,
			},
		})
	}
	return all
}

// controllerNetwork returns the cluster's own VPC, or nothing if it is in the shared one.
func (s *Service) controllerNetwork(c *cluster) controllers.Network {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.hasOwnVPC() {
		return controllers.Network{}
	}
	vpc := c.shape.VPC
	return controllers.Network{VPC: vpc.VPCID, Subnets: vpc.SubnetIDs, SecurityGroups: []string{vpc.ClusterGroupID}}
}
