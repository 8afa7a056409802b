package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// ZonesOf lists the Availability Zone of each subnet that exists.
func (s *Session) ZonesOf(ctx context.Context, subnetIDs []string) ([]string, error) {
	pages := ec2.NewDescribeSubnetsPaginator(s.ec2(), &ec2.DescribeSubnetsInput{Filters: filter("subnet-id", subnetIDs...)})
	return all(ctx, pages, func(page *ec2.DescribeSubnetsOutput) (zones []string) {
		for _, subnet := range page.Subnets {
			zones = append(zones, aws.ToString(subnet.AvailabilityZone))
		}
		return zones
	})
}
