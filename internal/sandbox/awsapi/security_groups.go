package awsapi

import (
	"context"
	"net/http"
	"net/url"
	"slices"
)

// CheckSecurityGroupUnused rejects the deletion of a security group that is still referenced, which moto would allow.
func (m Moto) CheckSecurityGroupUnused(ctx context.Context, scope Scope, id string) error {
	for _, source := range []struct{ service, version, action string }{
		{"ec2", ec2Version, "DescribeNetworkInterfaces"},
		{"ec2", ec2Version, "DescribeSecurityGroups"},
		{"elasticloadbalancing", "2015-12-01", "DescribeLoadBalancers"},
		{"elasticloadbalancing", "2012-06-01", "DescribeLoadBalancers"},
	} {
		form := url.Values{"Action": {source.action}, "Version": {source.version}}
		for {
			var page securityGroupReferences
			if err := m.Query(ctx, scope, source.service, form, &page); err != nil {
				return err
			}
			if page.contains(id) {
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

// securityGroupReferences decodes the references to security groups from any of the four replies.
type securityGroupReferences struct {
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

func (u securityGroupReferences) contains(id string) bool {
	used := slices.Concat(u.Interfaces, u.Balancers, u.Classic)
	for _, group := range u.Groups {
		if group.ID != id {
			used = slices.Concat(used, group.Ingress, group.Egress)
		}
	}
	return id != "" && slices.Contains(used, id)
}
