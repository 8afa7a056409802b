package ec2api

import (
	"bytes"
	"encoding/xml"
	"net/http"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// Subnet is a subnet that a cluster uses.
type Subnet struct {
	ID            string `xml:"subnetId"`
	VPC           string `xml:"vpcId"`
	Zone          string `xml:"availabilityZone"`
	CIDR          string `xml:"cidrBlock"`
	State         string `xml:"state"`
	FreeAddresses int    `xml:"availableIpAddressCount"`
	// Invented says that the sandbox made the ID up, so moto need not be asked.
	Invented bool `xml:"-"`
}

// describeSubnets answers if clusters use every subnet, and moto does not know them.
func (s Service) describeSubnets(scope awsapi.Scope, ids []string, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	if len(ids) == 0 {
		return forward()
	}
	var out struct {
		XMLName xml.Name `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeSubnetsResponse"`
		Subnets []Subnet `xml:"subnetSet>item"`
	}
	invented := false
	for _, id := range ids {
		subnet, ok := s.Subnet(scope, id)
		if !ok {
			return forward()
		}
		out.Subnets, invented = append(out.Subnets, subnet), invented || subnet.Invented
	}
	if !invented {
		reply, err := forward()
		unknown := reply.ErrorCode == "InvalidSubnetID.NotFound" || reply.Status == http.StatusOK && !bytes.Contains(reply.Body, []byte("<subnetId>"))
		if !unknown {
			return reply, err
		}
	}
	return awsapi.XML(out)
}
