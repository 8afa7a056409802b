package network

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

func (r request) checkVPCQuota() error {
	out, err := r.ec2.DescribeVpcs(r.ctx, nil)
	// One of them is the hidden default VPC.
	if err == nil && r.Accounts.IsEmpty(r.scope.Account) && len(out.Vpcs) > defaultQuota {
		return refuse("VpcLimitExceeded", "The maximum number of VPCs has been reached.")
	}
	return err
}

// checkVPCIsNamed refuses a call that needs a default VPC in an account that has none.
func (r request) checkVPCIsNamed() error {
	named := cmp.Or(r.form.Get("VpcId"), r.form.Get("SubnetId"), r.form.Get("NetworkInterface.1.SubnetId"),
		r.form.Get("NetworkInterface.1.NetworkInterfaceId"))
	if named == "" && r.Accounts.IsEmpty(r.scope.Account) {
		return refuse("VPCIdNotSpecified", "No default VPC for this user")
	}
	return nil
}

func (r request) checkSubnetZone() error {
	if zone := r.form.Get("AvailabilityZone"); zone != "" && !strings.HasPrefix(zone, r.scope.Region) {
		return refuse("InvalidParameterValue", "Value (%s) for parameter availabilityZone is invalid.", zone)
	}
	return nil
}

// deleteSubnet refuses while the subnet has an interface, and otherwise also ends its route table's association.
func (r request) deleteSubnet() (awsapi.Reply, error) {
	id := r.form.Get("SubnetId")
	switch interfaces, err := r.interfacesIn("subnet-id", id); {
	case err != nil:
		return awsapi.Reply{}, err
	case len(interfaces) > 0:
		return awsapi.Reply{}, hasDependencies("subnet", id)
	}
	tables, err := r.routeTables(r.ctx, "association.subnet-id", id)
	if len(tables) > 0 {
		_, err = r.ec2.DisassociateRouteTable(r.ctx,
			&ec2.DisassociateRouteTableInput{AssociationId: associationOf(tables[0], id)})
	}
	if err != nil {
		return awsapi.Reply{}, err
	}
	return r.forward()
}

// deleteVPC refuses while the VPC has more than it was created with. moto itself checks for subnets and route
// tables.
func (r request) deleteVPC() (awsapi.Reply, error) {
	id := r.form.Get("VpcId")
	gateway, gatewayErr := r.internetGatewayOf(r.ctx, id)
	endpoints, endpointsErr := r.hasEndpoints(r.ctx, id)
	groups, groupsErr := r.ec2.DescribeSecurityGroups(r.ctx,
		&ec2.DescribeSecurityGroupsInput{Filters: filter("vpc-id", id)})
	acls, aclsErr := r.ec2.DescribeNetworkAcls(r.ctx, &ec2.DescribeNetworkAclsInput{Filters: filter("vpc-id", id)})
	switch err := cmp.Or(gatewayErr, endpointsErr, groupsErr, aclsErr); {
	case err != nil:
		return awsapi.Reply{}, err
	case gateway != "", endpoints, len(groups.SecurityGroups) > 1, len(acls.NetworkAcls) > 1:
		return awsapi.Reply{}, hasDependencies("vpc", id)
	}
	reply, err := r.forward()
	if err == nil && reply.Status == http.StatusOK {
		r.deletedVPCs = append(r.deletedVPCs, id)
	}
	return reply, err
}

// describeACLs leaves out the default network ACLs of deleted VPCs, which moto keeps.
func (r request) describeACLs() (awsapi.Reply, error) {
	reply, err := r.forward()
	if err != nil {
		return reply, err
	}
	return withoutHidden("DescribeNetworkAcls", reply, r.deletedVPCs)
}

// checkNotDefaultGroup also brings the interfaces up to date, for the check that none uses the group.
func (r request) checkNotDefaultGroup() error {
	id := r.form.Get("GroupId")
	out, err := r.ec2.DescribeSecurityGroups(r.ctx, &ec2.DescribeSecurityGroupsInput{Filters: filter("group-id", id)})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(out.SecurityGroups, func(g types.SecurityGroup) bool {
		return aws.ToString(g.GroupName) == "default"
	}) {
		return refuse("CannotDelete", `the specified group: "%s" name: "default" cannot be deleted by a user`, id)
	}
	return r.syncInterfaces(r.ctx)
}
