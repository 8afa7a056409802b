package eks

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
)

// vpcID is the VPC of every cluster.
const vpcID = "vpc-0a000000000000001"

// seedSubnets are a starting cluster's own, so that its freeAddresses affects no other.
func seedSubnets(key clusterKey) []string {
	sum := sha256.Sum256([]byte(key.name))
	return []string{fmt.Sprintf("subnet-0a%.7x1", sum), fmt.Sprintf("subnet-0b%.7x2", sum)}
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
		ids := slices.Clone(c.shape.VPC.SubnetIDs)
		for _, g := range c.nodegroups {
			ids = append(ids, g.shape.Subnets...)
		}
		at, free := slices.Index(ids, id), *s.behavior(key.name).FreeAddresses
		if at >= 0 && (!found || free < subnet.FreeAddresses) {
			subnet, found = newSubnet(id, scope.Region, at, free), true
			subnet.Invented = slices.Contains(seedSubnets(key), id)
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
		ID: id, VPC: vpcID, Zone: region + string("abc"[n%3]), CIDR: fmt.Sprintf("10.%d.0.0/16", n%256),
		State: "available", FreeAddresses: free,
	}
}
