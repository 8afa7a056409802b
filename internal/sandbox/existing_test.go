package sandbox_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/require"
)

func TestOnlySubnetsThatExistAreDescribed(t *testing.T) {
	t.Parallel()
	ctx, compute := t.Context(), ec2.NewFromConfig(adminConfig())
	known := []string{
		"subnet-0a1b2c3d", describeCluster(t, sharedCluster).ResourcesVpcConfig.SubnetIds[0],
		*must(compute.DescribeSubnets(ctx, nil))(t).Subnets[0].SubnetId,
	}
	asked := append([]string{"subnet-mistyped"}, known...)
	filtered := &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: new("subnet-id"), Values: asked}}}
	var found []string
	for _, subnet := range must(compute.DescribeSubnets(ctx, filtered))(t).Subnets {
		found = append(found, *subnet.SubnetId)
	}
	require.ElementsMatch(t, known, found)

	_, err := compute.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: asked})
	requireAPIError(t, err, "InvalidSubnetID.NotFound", "subnet-mistyped")
}

func TestAnExistingRoleCanBeReadAndDeleted(t *testing.T) {
	t.Parallel()
	ctx, roles := t.Context(), iam.NewFromConfig(adminConfig())
	role := must(roles.GetRole(ctx, &iam.GetRoleInput{RoleName: new("shop-node")}))(t).Role
	require.Equal(t, "arn:aws:iam::123456789012:role/shop-node", *role.Arn)
	must(roles.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: role.RoleName}))(t)
	for _, name := range []string{"shop-node", "mistyped"} {
		_, err := roles.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
		requireAPIError(t, err, "NoSuchEntity", name)
	}
}
