package awsapi

import (
	"errors"
	"net/http"
	"net/url"
)

// DeletionProtection is the key of the load balancer attribute that prevents deletion.
const DeletionProtection = "deletion_protection.enabled"

// checkBalancerUnprotected refuses to delete a load balancer with deletion protection, which moto would allow.
func (m Moto) checkBalancerUnprotected(call *Call) error {
	arn := call.Form().Get("LoadBalancerArn")
	if arn == "" {
		return nil // a classic load balancer has no protection
	}
	var reply struct {
		Attributes []struct{ Key, Value string } `xml:"DescribeLoadBalancerAttributesResult>Attributes>member"`
	}
	form := url.Values{
		"Action": {"DescribeLoadBalancerAttributes"}, "Version": {"2015-12-01"}, "LoadBalancerArn": {arn},
	}
	err := m.Query(call.HTTP.Context(), call.Scope(), "elasticloadbalancing", form, &reply)
	if apiErr, ok := errors.AsType[*Error](err); ok && apiErr.Code == "LoadBalancerNotFound" {
		return nil // deleting one that is gone succeeds
	}
	for _, attribute := range reply.Attributes {
		if attribute.Key == DeletionProtection && attribute.Value == "true" {
			return Errorf(http.StatusBadRequest, "OperationNotPermitted",
				"Load balancer '%s' cannot be deleted because deletion protection is enabled", arn)
		}
	}
	return err
}
