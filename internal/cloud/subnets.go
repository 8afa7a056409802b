package cloud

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

func (s *Session) subnets(ctx context.Context, ids []string) ([]types.Subnet, error) {
	// Asked by ID, EC2 would fail the whole call for one that is gone.
	pages := ec2.NewDescribeSubnetsPaginator(s.ec2(), &ec2.DescribeSubnetsInput{Filters: filter("subnet-id", ids...)})
	return all(ctx, pages, func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}
