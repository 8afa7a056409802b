package authorize

import (
	"net/url"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// ec2Types maps the prefix of an ID to the resource type in its ARN.
var ec2Types = map[string]string{
	"vpc": "vpc", "subnet": "subnet", "igw": "internet-gateway", "rtb": "route-table", "nat": "natgateway",
	"eipalloc": "elastic-ip", "sg": "security-group", "eni": "network-interface", "vol": "volume", "i": "instance",
	"lt": "launch-template",
}

// createdTypes maps an operation to the type of resource that it creates.
var createdTypes = map[string]string{
	"CreateVpc": "vpc", "CreateSubnet": "subnet", "CreateInternetGateway": "internet-gateway",
	"CreateRouteTable": "route-table", "CreateNatGateway": "natgateway", "AllocateAddress": "elastic-ip",
	"CreateSecurityGroup": "security-group",
}

// authorizeEC2Resources checks a call against each resource that it names or creates, as the Service Authorization
// Reference lists them. The tags in a create call count only for the new resource.
func (a *authorizer) authorizeEC2Resources(call *awsapi.Call) error {
	if strings.HasPrefix(call.Operation, "Describe") && call.Operation != "DescribeVpcAttribute" {
		return a.require(call, newRequest(call, "*"))
	}
	form := call.Form()
	var requests []iam.Request
	if kind := createdTypes[call.Operation]; kind != "" {
		arn, tags := regionalARN(call, "ec2", kind+"/*"), awsapi.Tags(form, "TagSpecification.1.Tag")
		requests = append(requests, withRequestTags(newRequest(call, arn), tags))
		if len(tags) > 0 {
			requests = append(requests, withRequestTags(createTagsRequest(arn, call.Operation), tags))
		}
	}
	ids, err := a.namedResources(call)
	if err != nil {
		return err
	}
	for _, id := range ids {
		prefix, _, _ := strings.Cut(id, "-")
		tags, err := a.ec2Tags(call, id)
		if err != nil {
			return err
		}
		r := withResourceTags(newRequest(call, regionalARN(call, "ec2", ec2Types[prefix]+"/"+id)), tags)
		requests = append(requests, withRequestTags(r, awsapi.Tags(form, "Tag")))
	}
	if len(requests) == 0 {
		return a.require(call, newRequest(call, "*"))
	}
	return a.require(call, requests...)
}

// namedResources returns the IDs of the existing resources that IAM checks for a call. A route's target is not one.
func (a *authorizer) namedResources(call *awsapi.Call) ([]string, error) {
	form := call.Form()
	switch call.Operation {
	case "CreateRoute", "ReplaceRoute":
		return form["RouteTableId"], nil
	case "DisassociateRouteTable":
		var out struct {
			Associations []struct {
				ID     string `xml:"routeTableAssociationId"`
				Table  string `xml:"routeTableId"`
				Subnet string `xml:"subnetId"`
			} `xml:"routeTableSet>item>associationSet>item"`
		}
		err := a.moto.EC2(call.HTTP.Context(), call.Scope(), url.Values{"Action": {"DescribeRouteTables"}}, &out)
		for _, association := range out.Associations {
			if association.ID == form.Get("AssociationId") {
				return []string{association.Table, association.Subnet}, nil
			}
		}
		return nil, err
	}
	return slices.Concat(form["VpcId"], form["SubnetId"], form["InternetGatewayId"], form["RouteTableId"],
		form["NatGatewayId"], form["AllocationId"], form["GroupId"], form["NetworkInterfaceId"], form["VolumeId"],
		form["LaunchTemplateId"], awsapi.List(form, "InstanceId"), awsapi.List(form, "ResourceId")), nil
}

func (a *authorizer) ec2Tags(call *awsapi.Call, id string) (map[string]string, error) {
	var out awsapi.Element
	form := url.Values{"Action": {"DescribeTags"}, "Filter.1.Name": {"resource-id"}, "Filter.1.Value.1": {id}}
	err := a.moto.EC2(call.HTTP.Context(), call.Scope(), form, &out)
	return out.Tags(), err
}
