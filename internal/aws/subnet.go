package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// FreeAddresses counts the free IPv4 addresses of each subnet that exists.
func (s *Session) FreeAddresses(ctx context.Context, subnetIDs []string) (map[string]int, error) {
	subnets, err := s.subnets(ctx, subnetIDs)
	free := map[string]int{}
	for _, subnet := range subnets {
		free[aws.ToString(subnet.SubnetId)] = int(aws.ToInt32(subnet.AvailableIpAddressCount))
	}
	return free, err
}

// SubnetZones returns the availability zone of each subnet that exists.
func (s *Session) SubnetZones(ctx context.Context, subnetIDs []string) (map[string]string, error) {
	subnets, err := s.subnets(ctx, subnetIDs)
	zones := map[string]string{}
	for _, subnet := range subnets {
		zones[aws.ToString(subnet.SubnetId)] = aws.ToString(subnet.AvailabilityZone)
	}
	return zones, err
}

// Subnet is a subnet's zone and its free IPv4 addresses.
type Subnet struct {
	Zone, VPC string
	Free      int
}

// Subnets describes each subnet that exists, by ID.
func (s *Session) Subnets(ctx context.Context, subnetIDs []string) (map[string]Subnet, error) {
	subnets, err := s.subnets(ctx, subnetIDs)
	return subnetsByID(subnets), err
}

// DiscoverableSubnets describes the subnets of a VPC that are tagged for the VPC CNI to discover, by ID.
func (s *Session) DiscoverableSubnets(ctx context.Context, vpc string) (map[string]Subnet, error) {
	subnets, err := s.subnetsWhere(ctx, append(Filter("vpc-id", vpc), Filter("tag-key", "kubernetes.io/role/cni")...))
	return subnetsByID(subnets), err
}

func subnetsByID(subnets []types.Subnet) map[string]Subnet {
	byID := map[string]Subnet{}
	for _, subnet := range subnets {
		byID[aws.ToString(subnet.SubnetId)] = Subnet{
			Zone: aws.ToString(subnet.AvailabilityZone), VPC: aws.ToString(subnet.VpcId),
			Free: int(aws.ToInt32(subnet.AvailableIpAddressCount)),
		}
	}
	return byID
}

func (s *Session) subnets(ctx context.Context, ids []string) ([]types.Subnet, error) {
	// Use a filter: with a list of IDs, EC2 fails the whole call if one does not exist.
	return s.subnetsWhere(ctx, Filter("subnet-id", ids...))
}

func (s *Session) subnetsWhere(ctx context.Context, filters []types.Filter) ([]types.Subnet, error) {
	pages := ec2.NewDescribeSubnetsPaginator(s.EC2(), &ec2.DescribeSubnetsInput{Filters: filters})
	return AllPages(ctx, pages, func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}

// SubnetExists reports whether a subnet exists.
func (s *Session) SubnetExists(ctx context.Context, id string) (bool, error) {
	subnets, err := s.subnets(ctx, []string{id})
	return len(subnets) > 0, err
}

// SecurityGroupExists reports whether a security group exists.
func (s *Session) SecurityGroupExists(ctx context.Context, id string) (bool, error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(s.EC2(),
		&ec2.DescribeSecurityGroupsInput{Filters: Filter("group-id", id)})
	groups, err := AllPages(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) []types.SecurityGroup {
		return page.SecurityGroups
	})
	return len(groups) > 0, err
}
