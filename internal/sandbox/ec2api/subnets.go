package ec2api

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// Subnet is a subnet that a cluster uses, or that the scenario has.
type Subnet struct {
	ID            string `xml:"subnetId"`
	VPC           string `xml:"vpcId"`
	Zone          string `xml:"availabilityZone"`
	CIDR          string `xml:"cidrBlock"`
	State         string `xml:"state"`
	FreeAddresses int    `xml:"availableIpAddressCount"`
	// Synthetic is set if the sandbox generated the ID, so moto does not know it.
	Synthetic bool `xml:"-"`
}

type subnetList struct {
	XMLName xml.Name `xml:"DescribeSubnetsResponse"`
	Subnets []Subnet `xml:"subnetSet>item"`
}

// describeSubnets adds the sandbox's own subnets to those that moto knows, in a call that asks by ID.
func (s Service) describeSubnets(call *awsapi.Call, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	ids := requestedIDs(call.Form(), "SubnetId", "subnet-id")
	own, others := map[string]Subnet{}, []string{}
	for _, id := range ids {
		subnet, ok := s.FindSubnet(call.Scope(), id)
		if ok {
			own[id] = subnet
		}
		if !subnet.Synthetic {
			others = append(others, id)
		}
	}
	if len(own) == 0 {
		return forward()
	}
	out, err := s.subnetsInMoto(call, others)
	if err != nil {
		return awsapi.Reply{}, err
	}
	if len(out.Subnets) == len(ids) {
		return forward() // with all their fields
	}
	for _, id := range ids {
		switch subnet, ok := own[id]; {
		case slices.ContainsFunc(out.Subnets, func(listed Subnet) bool { return listed.ID == id }):
		case ok:
			out.Subnets = append(out.Subnets, subnet)
		case call.Form().Has("SubnetId.1"):
			return awsapi.Reply{}, awsapi.Errorf(http.StatusBadRequest, "InvalidSubnetID.NotFound",
				"The subnet ID '%s' does not exist", id)
		}
	}
	return awsapi.XML(out)
}

func (s Service) subnetsInMoto(call *awsapi.Call, ids []string) (out subnetList, err error) {
	if len(ids) == 0 {
		return out, nil
	}
	form := url.Values{"Action": {"DescribeSubnets"}, "Filter.1.Name": {"subnet-id"}}
	for i, id := range ids {
		form.Set("Filter.1.Value."+strconv.Itoa(i+1), id)
	}
	err = s.Moto.EC2(call.HTTP.Context(), call.Scope(), form, &out)
	return out, err
}
