package network

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// internetGatewayOf returns the ID of the gateway that is attached to a VPC, or "".
func (r *region) internetGatewayOf(ctx context.Context, vpc string) (string, error) {
	out, err := r.ec2.DescribeInternetGateways(ctx, nil)
	if err != nil {
		return "", err
	}
	for _, gateway := range out.InternetGateways {
		if len(gateway.Attachments) > 0 && aws.ToString(gateway.Attachments[0].VpcId) == vpc {
			return *gateway.InternetGatewayId, nil
		}
	}
	return "", nil
}

func (r request) checkAttach() error {
	vpc := r.form.Get("VpcId")
	attached, err := r.internetGatewayOf(r.ctx, vpc)
	if attached != "" && attached != r.form.Get("InternetGatewayId") {
		return refuse("InvalidParameterValue", "Network %s already has an internet gateway attached", vpc)
	}
	return err
}

func (r request) checkDetach() error {
	vpc := r.form.Get("VpcId")
	interfaces, err := r.interfacesIn("vpc-id", vpc)
	if slices.ContainsFunc(interfaces, func(i types.NetworkInterface) bool {
		return r.held[*i.NetworkInterfaceId].Public ||
			i.Association != nil && aws.ToString(i.Association.PublicIp) != ""
	}) {
		return refuse("DependencyViolation", "Network %s has some mapped public address(es). "+
			"Please unmap those public address(es) before detaching the gateway.", vpc)
	}
	return err
}

func (r *region) routeTables(ctx context.Context, name, value string) ([]types.RouteTable, error) {
	out, err := r.ec2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{Filters: filter(name, value)})
	if err != nil {
		return nil, err
	}
	return out.RouteTables, nil
}

func isMain(table types.RouteTable) bool {
	return slices.ContainsFunc(table.Associations, func(a types.RouteTableAssociation) bool {
		return aws.ToBool(a.Main)
	})
}

// associationOf returns the ID of a table's association with a subnet, or nil.
func associationOf(table types.RouteTable, subnet string) *string {
	for _, association := range table.Associations {
		if aws.ToString(association.SubnetId) == subnet {
			return association.RouteTableAssociationId
		}
	}
	return nil
}

func (r request) createRouteTable() (awsapi.Reply, error) { return r.once(r.forward) }

// describeRouteTables reports a route to a deleted NAT gateway as a black hole.
func (r request) describeRouteTables() (awsapi.Reply, error) {
	reply, err := r.forward()
	if err != nil {
		return reply, err
	}
	return awsapi.EditXML(reply, func(root *awsapi.Element) {
		for _, table := range root.Child("routeTableSet").Children {
			for _, route := range table.Child("routeSet").Children {
				if id := route.Get("natGatewayId"); id != "" && !r.gateways[id].isRoutable() {
					route.Set("state", "blackhole")
				}
			}
		}
	})
}

// checkRouteTarget refuses a route to a gateway that is gone, or is not in the table's VPC.
func (r request) checkRouteTarget() error {
	id, nat, gateway := r.form.Get("RouteTableId"), r.form.Get("NatGatewayId"), r.form.Get("GatewayId")
	tables, err := r.routeTables(r.ctx, "route-table-id", id)
	if err != nil || len(tables) == 0 {
		return err // moto reports a missing table
	}
	attached, err := r.internetGatewayOf(r.ctx, *tables[0].VpcId)
	switch {
	case err != nil:
		return err
	case nat != "" && !r.gateways[nat].isRoutable():
		return refuse(notFoundCodes["nat"], "The natGateway ID '%s' does not exist", nat)
	case nat != "" && r.gateways[nat].VPC != *tables[0].VpcId,
		strings.HasPrefix(gateway, "igw-") && gateway != attached:
		return refuse("InvalidParameterValue", "route table %s and network gateway %s belong to different networks",
			id, nat+gateway)
	}
	return nil
}

func (r request) checkAssociation() error {
	if !r.form.Has("SubnetId") {
		return nil
	}
	id := r.form.Get("RouteTableId")
	tables, err := r.routeTables(r.ctx, "association.subnet-id", r.form.Get("SubnetId"))
	if len(tables) > 0 && *tables[0].RouteTableId != id {
		return refuse("Resource.AlreadyAssociated",
			"the specified association for route table %s conflicts with an existing association", id)
	}
	return err
}

// checkNotMainTable refuses to delete a VPC's main table. moto itself refuses to delete one that a subnet uses.
func (r request) checkNotMainTable() error {
	id := r.form.Get("RouteTableId")
	tables, err := r.routeTables(r.ctx, "route-table-id", id)
	if slices.ContainsFunc(tables, isMain) {
		return hasDependencies("routeTable", id)
	}
	return err
}
