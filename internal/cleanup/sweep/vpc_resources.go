package sweep

import (
	"context"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

type vpcLister func(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error)

// VPCResources lists what would lose its network if a VPC went, or would keep it from going.
func VPCResources(ctx context.Context, session *aws.Session, vpc string) (all []teardown.VPCResource, _ error) {
	for _, list := range []vpcLister{
		instancesIn, balancersIn, endpointsIn, peeringsOf, vpnGatewaysOf, interfacesIn, groupsIn, aclsIn,
	} {
		found, err := list(ctx, session, vpc)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func vpcResource(kind api.AWSResourceKind, id *string) teardown.VPCResource {
	return teardown.VPCResource{
		AWSResource: teardown.AWSResource{Kind: kind, ID: awssdk.ToString(id)},
	}
}

func asVPCResources(resources []teardown.AWSResource) (converted []teardown.VPCResource) {
	for _, resource := range resources {
		converted = append(converted, teardown.VPCResource{AWSResource: resource})
	}
	return converted
}

func instancesIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	instances, err := listInstances(ctx, session, aws.Filter("vpc-id", vpc))
	return asVPCResources(instances), err
}

func groupsIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	groups, err := listSecurityGroups(ctx, session, aws.Filter("vpc-id", vpc))
	return asVPCResources(groups), err
}

func balancersIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	all, err := listLoadBalancers(ctx, session)
	return asVPCResources(slices.DeleteFunc(all, func(b teardown.AWSResource) bool { return b.VPC != vpc })), err
}

func interfacesIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: aws.Filter("vpc-id", vpc), IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeNetworkInterfacesPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeNetworkInterfacesOutput) (found []teardown.VPCResource) {
		for _, i := range page.NetworkInterfaces {
			o := teardown.VPCResource{
				AWSResource: interfaceResource(i), Description: awssdk.ToString(i.Description),
				Foreign: awssdk.ToString(i.OwnerId) != "" && *i.OwnerId != session.Account,
			}
			for _, group := range i.Groups {
				o.Groups = append(o.Groups, awssdk.ToString(group.GroupId))
			}
			found = append(found, o)
		}
		return found
	})
}

// endedStates are those in which EC2 still lists an endpoint, a peering connection or an attachment that is no more.
var endedStates = []string{"deleted", "Deleted", "rejected", "Rejected", "failed", "expired", "detached"}

func endpointsIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	input := &ec2.DescribeVpcEndpointsInput{Filters: aws.Filter("vpc-id", vpc)}
	pages := ec2.NewDescribeVpcEndpointsPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeVpcEndpointsOutput) (found []teardown.VPCResource) {
		for _, endpoint := range page.VpcEndpoints {
			if !slices.Contains(endedStates, string(endpoint.State)) {
				o := vpcResource("VPC endpoint", endpoint.VpcEndpointId)
				o.Description = awssdk.ToString(endpoint.ServiceName)
				found = append(found, o)
			}
		}
		return found
	})
}

// peeringsOf lists them all, since no one filter matches both ends.
func peeringsOf(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	isHere := func(end *types.VpcPeeringConnectionVpcInfo) bool {
		return end != nil && awssdk.ToString(end.VpcId) == vpc
	}
	pages := ec2.NewDescribeVpcPeeringConnectionsPaginator(session.EC2(), &ec2.DescribeVpcPeeringConnectionsInput{})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeVpcPeeringConnectionsOutput) (found []teardown.VPCResource) {
		for _, peering := range page.VpcPeeringConnections {
			if (isHere(peering.RequesterVpcInfo) || isHere(peering.AccepterVpcInfo)) &&
				(peering.Status == nil || !slices.Contains(endedStates, string(peering.Status.Code))) {
				found = append(found, vpcResource("peering connection", peering.VpcPeeringConnectionId))
			}
		}
		return found
	})
}

func vpnGatewaysOf(ctx context.Context, session *aws.Session, vpc string) (found []teardown.VPCResource, _ error) {
	out, err := session.EC2().DescribeVpnGateways(ctx,
		&ec2.DescribeVpnGatewaysInput{Filters: aws.Filter("attachment.vpc-id", vpc)})
	if err != nil {
		return nil, err
	}
	for _, gateway := range out.VpnGateways {
		if slices.ContainsFunc(gateway.VpcAttachments, func(a types.VpcAttachment) bool {
			return awssdk.ToString(a.VpcId) == vpc && !slices.Contains(endedStates, string(a.State))
		}) {
			found = append(found, vpcResource("VPN gateway", gateway.VpnGatewayId))
		}
	}
	return found, nil
}

func aclsIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.VPCResource, error) {
	input := &ec2.DescribeNetworkAclsInput{Filters: aws.Filter("vpc-id", vpc)}
	pages := ec2.NewDescribeNetworkAclsPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeNetworkAclsOutput) (found []teardown.VPCResource) {
		for _, acl := range page.NetworkAcls {
			if !awssdk.ToBool(acl.IsDefault) {
				found = append(found, vpcResource("network ACL", acl.NetworkAclId))
			}
		}
		return found
	})
}

// ForeignProfileUsers returns, by instance profile ARN, an instance that has the profile and outlasts the cluster.
func ForeignProfileUsers(ctx context.Context, session *aws.Session, cluster string) (map[string]string, error) {
	instances, err := listInstances(ctx, session, nil)
	users := map[string]string{}
	for _, instance := range instances {
		if !instance.Deleting && !instance.GoesWithCluster(cluster) {
			users[instance.Profile] = instance.ID
		}
	}
	return users, err
}
