package eks

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// VPCID is the VPC of every cluster.
const VPCID = "vpc-0a000000000000001"

// seedSubnets are a starting cluster's own, so that its freeAddresses affects no other. Without zones, they are the
// two in a and b.
func seedSubnets(key clusterKey, zones ...string) (ids []string) {
	if len(zones) == 0 {
		zones = scenario.Zones[:2]
	}
	sum := sha256.Sum256([]byte(key.name))
	for _, zone := range zones {
		ids = append(ids, fmt.Sprintf("subnet-0%s%.7x%d", zone, sum, slices.Index(scenario.Zones, zone)+1))
	}
	return ids
}

// subnetPlace returns the number that gives a subnet its zone in a cluster, or -1 if the cluster has no such subnet.
// Those that a new group brings come last. The caller holds the lock.
func (c *cluster) subnetPlace(id string, brought ...string) int {
	if at := slices.Index(seedSubnets(c.key, scenario.Zones...), id); at >= 0 {
		return at
	}
	ids := slices.Clone(c.shape.VPC.SubnetIDs)
	for _, name := range slices.Sorted(maps.Keys(c.nodegroups)) {
		ids = append(ids, c.nodegroups[name].shape.Subnets...)
	}
	return slices.Index(append(ids, brought...), id)
}

// networkOf returns the subnets of a new group with their zones. The caller holds the lock.
func (c *cluster) networkOf(subnets []string) autoscaling.Network {
	network := autoscaling.Network{Subnets: subnets}
	for _, id := range subnets {
		if zone := newSubnet(id, c.key.region, c.subnetPlace(id, subnets...), 0).Zone; !slices.Contains(network.Zones, zone) {
			network.Zones = append(network.Zones, zone)
		}
	}
	return network
}

// Subnet describes a subnet that the scenario has, or that a cluster or one of its node groups uses. If several do,
// the fullest counts.
func (s *Service) Subnet(scope awsapi.Scope, id string) (subnet ec2api.Subnet, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, c := range s.clusters {
		if key.scope() != scope {
			continue
		}
		at, free := c.subnetPlace(id), *s.behavior(key.name).FreeAddresses
		if at >= 0 && (!found || free < subnet.FreeAddresses) {
			subnet, found = newSubnet(id, scope.Region, at, free), true
			subnet.Invented = slices.Contains(seedSubnets(key, scenario.Zones...), id)
		}
	}
	if at := slices.Index(s.config.Subnets, id); at >= 0 {
		if !found {
			subnet, found = newSubnet(id, scope.Region, at, *s.behavior("").FreeAddresses), true
		}
		subnet.Invented = true
	}
	return subnet, found
}

// newSubnet describes the nth subnet of a list, so that neighbours lie in different zones.
func newSubnet(id, region string, n, free int) ec2api.Subnet {
	return ec2api.Subnet{
		ID: id, VPC: VPCID, Zone: region + string("abc"[n%3]), CIDR: fmt.Sprintf("10.%d.0.0/16", n%256),
		State: "available", FreeAddresses: free,
	}
}
