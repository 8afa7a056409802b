package eks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// VPCID is the shared VPC: that of a scenario's clusters and subnets. It stands for moto's default VPC.
const VPCID = "vpc-0a000000000000001"

// seedSubnets returns the subnet IDs of a scenario's cluster in the given zones, by default a and b. Each cluster has
// its own, so that its freeAddresses affects no other.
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

// subnetIndex returns the index that decides a subnet's zone in a cluster, or -1 if the cluster has no such subnet.
// The extra subnets, those of a new node group, come last. The caller holds the lock.
func (c *cluster) subnetIndex(id string, extra ...string) int {
	if at := slices.Index(seedSubnets(c.key, scenario.Zones...), id); at >= 0 {
		return at
	}
	ids := slices.Clone(c.shape.VPC.SubnetIDs)
	for _, name := range slices.Sorted(maps.Keys(c.nodegroups)) {
		ids = append(ids, c.nodegroups[name].shape.Subnets...)
	}
	return slices.Index(append(ids, extra...), id)
}

// networkOf returns the subnets of a new group with their zones. The caller holds the lock.
func (c *cluster) networkOf(subnets []string) autoscaling.Network {
	network := autoscaling.Network{Subnets: subnets}
	for _, id := range subnets {
		zone := cmp.Or(c.subnets[id].Zone, newSubnet(id, c.key.region, c.subnetIndex(id, subnets...), 0).Zone)
		if !slices.Contains(network.Zones, zone) {
			network.Zones = append(network.Zones, zone)
		}
	}
	return network
}

// FindSubnet returns a subnet that the scenario lists, or that a cluster or one of its node groups uses. If several
// clusters use it, it reports the fewest free addresses.
func (s *Service) FindSubnet(scope awsapi.Scope, id string) (subnet ec2api.Subnet, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, c := range s.clusters {
		if key.scope() != scope || c.hasOwnVPC() {
			continue
		}
		at := c.subnetIndex(id)
		free := *s.behavior(key.name).FreeAddresses
		if at >= 0 && (!found || free < subnet.FreeAddresses) {
			subnet, found = newSubnet(id, scope.Region, at, free), true
			subnet.Synthetic = slices.Contains(seedSubnets(key, scenario.Zones...), id)
		}
	}
	if at := slices.Index(s.config.Subnets, id); at >= 0 && !s.config.Accounts.IsEmpty(scope.Account) {
		if !found {
			subnet = newSubnet(id, scope.Region, at, *s.behavior("").FreeAddresses)
			found = true
		}
		subnet.Synthetic = true
	}
	return subnet, found
}

// newSubnet returns the nth subnet of a list. Consecutive subnets are in different zones.
func newSubnet(id, region string, n, free int) ec2api.Subnet {
	return ec2api.Subnet{
		ID: id, VPC: VPCID, Zone: region + string("abc"[n%3]), CIDR: fmt.Sprintf("10.%d.0.0/16", n%256),
		State: "available", FreeAddresses: free,
	}
}
