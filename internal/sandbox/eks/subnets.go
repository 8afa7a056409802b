package eks

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
)

// seedSubnets are a starting cluster's own, so that its freeAddresses affects no other.
func seedSubnets(key clusterKey) []string {
	sum := sha256.Sum256([]byte(key.name))
	return []string{fmt.Sprintf("subnet-0a%.7x1", sum), fmt.Sprintf("subnet-0b%.7x2", sum)}
}

// Subnet describes a subnet that a cluster or one of its node groups uses. If several do, the fullest counts.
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
			subnet, found = ec2api.Subnet{
				ID: id, VPC: c.shape.VPC.VPCID, Zone: key.region + string("abc"[at%3]), CIDR: fmt.Sprintf("10.%d.0.0/16", at%256),
				State: "available", FreeAddresses: free, Invented: slices.Contains(seedSubnets(key), id),
			}, true
		}
	}
	return subnet, found
}
