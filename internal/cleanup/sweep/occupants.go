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

type occupantLister func(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error)

// Occupants lists what would lose its network if a VPC went, or would keep it from going.
func Occupants(ctx context.Context, session *aws.Session, vpc string) (all []teardown.Occupant, _ error) {
	for _, list := range []occupantLister{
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

func occupant(kind api.AWSResourceKind, id *string) teardown.Occupant {
	return teardown.Occupant{
		AWSResource: teardown.AWSResource{Kind: kind, ID: awssdk.ToString(id)},
	}
}

func asOccupants(resources []teardown.AWSResource) (occupants []teardown.Occupant) {
	for _, resource := range resources {
		occupants = append(occupants, teardown.Occupant{AWSResource: resource})
	}
	return occupants
}

func instancesIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	instances, err := listInstances(ctx, session, aws.Filter("vpc-id", vpc))
	return asOccupants(instances), err
}

func groupsIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	groups, err := listSecurityGroups(ctx, session, aws.Filter("vpc-id", vpc))
	return asOccupants(groups), err
}

func balancersIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	all, err := listLoadBalancers(ctx, session)
	return asOccupants(slices.DeleteFunc(all, func(b teardown.AWSResource) bool { return b.VPC != vpc })), err
}

func interfacesIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: aws.Filter("vpc-id", vpc), IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeNetworkInterfacesPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeNetworkInterfacesOutput) (found []teardown.Occupant) {
		for _, i := range page.NetworkInterfaces {
			o := teardown.Occupant{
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

func endpointsIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	input := &ec2.DescribeVpcEndpointsInput{Filters: aws.Filter("vpc-id", vpc)}
	pages := ec2.NewDescribeVpcEndpointsPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeVpcEndpointsOutput) (found []teardown.Occupant) {
		for _, endpoint := range page.VpcEndpoints {
			if !slices.Contains(endedStates, string(endpoint.State)) {
				o := occupant("VPC endpoint", endpoint.VpcEndpointId)
				o.Description = awssdk.ToString(endpoint.ServiceName)
				found = append(found, o)
			}
		}
		return found
	})
}

// peeringsOf lists them all, since no one filter matches both ends.
func peeringsOf(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	isHere := func(end *types.VpcPeeringConnectionVpcInfo) bool {
		return end != nil && awssdk.ToString(end.VpcId) == vpc
	}
	pages := ec2.NewDescribeVpcPeeringConnectionsPaginator(session.EC2(), &ec2.DescribeVpcPeeringConnectionsInput{})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeVpcPeeringConnectionsOutput) (found []teardown.Occupant) {
		for _, peering := range page.VpcPeeringConnections {
			if (isHere(peering.RequesterVpcInfo) || isHere(peering.AccepterVpcInfo)) &&
				(peering.Status == nil || !slices.Contains(endedStates, string(peering.Status.Code))) {
				found = append(found, occupant("peering connection", peering.VpcPeeringConnectionId))
			}
		}
		return found
	})
}

func vpnGatewaysOf(ctx context.Context, session *aws.Session, vpc string) (found []teardown.Occupant, _ error) {
	out, err := session.EC2().DescribeVpnGateways(ctx,
		&ec2.DescribeVpnGatewaysInput{Filters: aws.Filter("attachment.vpc-id", vpc)})
	if err != nil {
		return nil, err
	}
	for _, gateway := range out.VpnGateways {
		if slices.ContainsFunc(gateway.VpcAttachments, func(a types.VpcAttachment) bool {
			return awssdk.ToString(a.VpcId) == vpc && !slices.Contains(endedStates, string(a.State))
		}) {
			found = append(found, occupant("VPN gateway", gateway.VpnGatewayId))
		}
	}
	return found, nil
}

func aclsIn(ctx context.Context, session *aws.Session, vpc string) ([]teardown.Occupant, error) {
	input := &ec2.DescribeNetworkAclsInput{Filters: aws.Filter("vpc-id", vpc)}
	pages := ec2.NewDescribeNetworkAclsPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeNetworkAclsOutput) (found []teardown.Occupant) {
		for _, acl := range page.NetworkAcls {
			if !awssdk.ToBool(acl.IsDefault) {
				found = append(found, occupant("network ACL", acl.NetworkAclId))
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
