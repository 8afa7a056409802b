package awsapi

import (
	"net/http"
	"net/url"
	"slices"
)

// checkGroupUnused refuses to delete a security group that something refers to, which moto would allow.
func (m Moto) checkGroupUnused(call *Call) error {
	id := call.Form().Get("GroupId")
	for _, source := range []struct{ service, version, action string }{
		{"ec2", ec2Version, "DescribeNetworkInterfaces"},
		{"ec2", ec2Version, "DescribeSecurityGroups"},
		{"elasticloadbalancing", "2015-12-01", "DescribeLoadBalancers"},
		{"elasticloadbalancing", "2012-06-01", "DescribeLoadBalancers"},
	} {
		form := url.Values{"Action": {source.action}, "Version": {source.version}}
		for {
			var page groupUsers
			if err := m.Query(call.HTTP.Context(), call.Scope(), source.service, form, &page); err != nil {
				return err
			}
			if page.referTo(id) {
				return Errorf(http.StatusBadRequest, "DependencyViolation", "resource %s has a dependent object", id)
			}
			if page.NextMarker == "" {
				break
			}
			form.Set("Marker", page.NextMarker)
		}
	}
	return nil
}

// groupUsers reads the references to security groups from any of the four replies.
type groupUsers struct {
	Interfaces []string `xml:"networkInterfaceSet>item>groupSet>item>groupId"`
	Balancers  []string `xml:"DescribeLoadBalancersResult>LoadBalancers>member>SecurityGroups>member"`
	Classic    []string `xml:"DescribeLoadBalancersResult>LoadBalancerDescriptions>member>SecurityGroups>member"`
	NextMarker string   `xml:"DescribeLoadBalancersResult>NextMarker"`
	Groups     []struct {
		ID      string   `xml:"groupId"`
		Ingress []string `xml:"ipPermissions>item>groups>item>groupId"`
		Egress  []string `xml:"ipPermissionsEgress>item>groups>item>groupId"`
	} `xml:"securityGroupInfo>item"`
}

func (u groupUsers) referTo(id string) bool {
	used := slices.Concat(u.Interfaces, u.Balancers, u.Classic)
	for _, group := range u.Groups {
		if group.ID != id {
			used = slices.Concat(used, group.Ingress, group.Egress)
		}
	}
	return id != "" && slices.Contains(used, id)
}
