package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// Subnet is a subnet as EKS sees it.
type Subnet struct {
	ID, VPC, Zone, ZoneID string
	// InDefaultVPC is set if the VPC is moto's default one.
	InDefaultVPC bool
	// Public is set if it has a route to an internet gateway.
	Public           bool
	AssignsPublicIPs bool
	// Isolated is set if a node in it could not register: its VPC has no DNS host names, or it has neither a working
	// default route nor VPC endpoints.
	Isolated bool
}

// FindSubnets returns those of the subnets that exist and have propagated.
func (s *Service) FindSubnets(ctx context.Context, scope awsapi.Scope, ids []string) ([]Subnet, error) {
	r := s.region(scope)
	r.mu.Lock()
	defer r.mu.Unlock()
	hidden, hiddenErr := r.hiddenIDs(ctx)
	defaultVPC, defaultErr := s.Accounts.DefaultVPC(ctx, scope)
	out, err := r.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: filter("subnet-id", ids...)})
	if err = cmp.Or(err, hiddenErr, defaultErr); err != nil {
		return nil, err
	}
	var found []Subnet
	byVPC := map[string]vpcSettings{}
	for _, each := range out.Subnets {
		subnet := Subnet{
			ID: *each.SubnetId, VPC: *each.VpcId, Zone: *each.AvailabilityZone, InDefaultVPC: *each.VpcId == defaultVPC,
			ZoneID: aws.ToString(each.AvailabilityZoneId), AssignsPublicIPs: aws.ToBool(each.MapPublicIpOnLaunch),
		}
		if slices.Contains(hidden, subnet.ID) || slices.Contains(hidden, subnet.VPC) {
			continue
		}
		if _, known := byVPC[subnet.VPC]; !known {
			if byVPC[subnet.VPC], err = r.readVPC(ctx, subnet.VPC); err != nil {
				return nil, err
			}
		}
		found = append(found, r.withRoutes(subnet, byVPC[subnet.VPC]))
	}
	return found, nil
}

type vpcSettings struct {
	tables                     []types.RouteTable
	hasEndpoints, hasHostNames bool
}

func (r *region) readVPC(ctx context.Context, id string) (vpcSettings, error) {
	tables, tablesErr := r.routeTables(ctx, "vpc-id", id)
	endpoints, endpointsErr := r.hasEndpoints(ctx, id)
	dns, err := r.ec2.DescribeVpcAttribute(ctx,
		&ec2.DescribeVpcAttributeInput{VpcId: &id, Attribute: types.VpcAttributeNameEnableDnsHostnames})
	if err = cmp.Or(err, tablesErr, endpointsErr); err != nil {
		return vpcSettings{}, err
	}
	return vpcSettings{tables, endpoints, aws.ToBool(dns.EnableDnsHostnames.Value)}, nil
}

func (r *region) hasEndpoints(ctx context.Context, vpc string) (bool, error) {
	out, err := r.ec2.DescribeVpcEndpoints(ctx, nil)
	return err == nil && slices.ContainsFunc(out.VpcEndpoints, func(e types.VpcEndpoint) bool {
		return aws.ToString(e.VpcId) == vpc && !strings.EqualFold(string(e.State), "deleted")
	}), err
}

// withRoutes sets the fields that follow from the subnet's route table, which is the main one unless it has its own.
func (r *region) withRoutes(subnet Subnet, vpc vpcSettings) Subnet {
	at := slices.IndexFunc(vpc.tables, func(t types.RouteTable) bool { return associationOf(t, subnet.ID) != nil })
	if at < 0 {
		at = slices.IndexFunc(vpc.tables, isMain)
	}
	hasEgress := vpc.hasEndpoints
	for _, route := range vpc.tables[at].Routes {
		subnet.Public = subnet.Public || strings.HasPrefix(aws.ToString(route.GatewayId), "igw-")
		hasEgress = hasEgress || aws.ToString(route.DestinationCidrBlock) == "0.0.0.0/0" &&
			(route.NatGatewayId == nil || r.gateways[*route.NatGatewayId].isRoutable())
	}
	subnet.Isolated = !subnet.InDefaultVPC && (!hasEgress || !vpc.hasHostNames)
	return subnet
}

// CreateClusterGroup creates a cluster's security group, with the name and tags that EKS gives it, and returns its ID.
func (s *Service) CreateClusterGroup(ctx context.Context, scope awsapi.Scope, vpc, cluster string) (string, error) {
	name := fmt.Sprintf("eks-cluster-sg-%s-%d", cluster, rand.Int32())
	out, err := s.region(scope).ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: &name, VpcId: &vpc, Description: new("Created by EKS for the control plane and managed workloads"),
		TagSpecifications: tagSpecification(types.ResourceTypeSecurityGroup, map[string]string{
			"Name": name, "kubernetes.io/cluster/" + cluster: "owned", "aws:eks:cluster-name": cluster,
		}),
	})
	if err != nil {
		return "", fmt.Errorf("create the cluster's security group: %w", err)
	}
	return *out.GroupId, nil
}

// DeleteClusterGroup deletes a cluster's security group. As EKS does, it leaves one that something else uses.
func (s *Service) DeleteClusterGroup(ctx context.Context, scope awsapi.Scope, id string) error {
	r := s.region(scope)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.syncInterfaces(ctx); err != nil {
		return err
	}
	err := s.Moto.CheckSecurityGroupUnused(ctx, scope, id)
	if refusal, ok := errors.AsType[*awsapi.Error](err); ok && refusal.Code == "DependencyViolation" {
		return nil
	} else if err != nil {
		return err
	}
	_, err = r.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id})
	return err
}
