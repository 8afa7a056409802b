// Package authorize checks each call against its caller's IAM policies, as AWS does before a service sees the call. It
// also serves EC2's dry runs and the IAM policy simulator.
package authorize

import (
	"bytes"
	"maps"
	"net/http"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/iamapi"
)

type authorizer struct {
	directory *iam.Directory
	moto      awsapi.Moto
	roles     *iamapi.Service
	// services are the endpoint's services without the policy check.
	services map[string]awsapi.Service
}

// Guard adds the IAM policy check to every service of an endpoint.
func Guard(endpoint *awsapi.Endpoint, moto awsapi.Moto, roles *iamapi.Service) {
	a := &authorizer{directory: endpoint.Directory, moto: moto, roles: roles, services: maps.Clone(endpoint.Services)}
	for name, service := range a.services {
		endpoint.Services[name] = guardedService{a, service}
	}
	endpoint.Fallback = guardedService{a, endpoint.Fallback}
}

type guardedService struct {
	*authorizer
	next awsapi.Service
}

// Route implements awsapi.Service.
func (g guardedService) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
	serve := g.next.Route(call)
	switch {
	case call.Service == "ec2" && call.Form().Get("DryRun") == "true":
		call.Write = false
		serve = func() (awsapi.Reply, error) { return awsapi.Reply{}, g.dryRun(call) }
	case call.Service == "iam" && iamHandlers[call.Operation] != nil:
		serve = func() (awsapi.Reply, error) { return iamHandlers[call.Operation](g.authorizer, call) }
	}
	return func() (awsapi.Reply, error) {
		if err := g.authorize(call); err != nil {
			return awsapi.Reply{}, err
		}
		return serve()
	}
}

func (a *authorizer) authorize(call *awsapi.Call) error {
	if strings.Contains(call.Operation, "Fargate") && strings.HasPrefix(call.Region, "us-gov-") {
		// EKS has no Fargate in GovCloud, and denies these calls regardless of policy.
		return awsapi.Errorf(http.StatusForbidden, "AccessDeniedException",
			"Account %s is not authorized to use this service", call.Caller.Account)
	}
	if !a.directory.IsRestricted(call.Caller.Principal) || call.Operation == "GetCallerIdentity" {
		return nil
	}
	switch form := call.Form(); call.Service {
	case "eks":
		return a.authorizeEKS(call)
	case "autoscaling":
		return a.authorizeAutoScaling(call)
	case "ec2":
		return a.authorizeEC2(call)
	case "ssm":
		return a.require(call, newRequest(call, parameterARN(call)))
	case "sns":
		if form.Has("TopicArn") {
			return a.require(call, newRequest(call, form.Get("TopicArn")))
		}
	case "sts":
		return a.require(call, newRequest(call, form.Get("RoleArn")))
	case "iam":
		return a.authorizeIAM(call)
	case "elasticloadbalancing":
		return a.authorizeLoadBalancing(call)
	}
	return a.require(call, newRequest(call, "*"))
}

// newRequest returns the IAM request for a call's own action on a resource.
func newRequest(call *awsapi.Call, resource string) iam.Request {
	return iam.Request{Action: call.Service + ":" + call.Operation, Resource: resource, Context: map[string][]string{}}
}

func passRoleRequest(role, service string) iam.Request {
	return iam.Request{
		Action: "iam:PassRole", Resource: role, Context: map[string][]string{"iam:PassedToService": {service}},
	}
}

// require returns an error for the first denied request, in the called service's wording.
func (a *authorizer) require(call *awsapi.Call, requests ...iam.Request) error {
	const denial = "User: %s is not authorized to perform: %s on resource: %s"
	for _, r := range requests {
		context := map[string][]string{
			"aws:RequestedRegion": {call.Region}, "aws:PrincipalAccount": {call.Caller.Account},
		}
		maps.Copy(context, r.Context)
		r.Context = context
		if a.directory.Evaluate(call.Caller.Principal, r) == iam.Allowed {
			continue
		}
		code, format := "AccessDeniedException", denial
		switch call.Service {
		case "ec2":
			code = "UnauthorizedOperation"
			format = "You are not authorized to perform this operation. " + denial
		case "autoscaling", "elasticloadbalancing", "iam", "sts":
			code = "AccessDenied"
		case "sns":
			code = "AuthorizationError"
		}
		return awsapi.Errorf(http.StatusForbidden, code, format, call.Caller.CallerARN(), r.Action, r.Resource)
	}
	return nil
}

// getResource reads a resource from the called service, bypassing policies, faults and the journal.
func (a *authorizer) getResource(call *awsapi.Call, target string) ([]byte, error) {
	req, err := http.NewRequestWithContext(call.HTTP.Context(), http.MethodGet, target, bytes.NewReader(nil))
	if err != nil {
		return nil, err
	}
	inner := &awsapi.Call{HTTP: req, Caller: call.Caller}
	inner.Service, inner.Region = call.Service, call.Region
	reply, err := a.services[call.Service].Route(inner)()
	return reply.Body, err
}

func regionalARN(call *awsapi.Call, service, resource string) string {
	return "arn:aws:" + service + ":" + call.Region + ":" + call.Caller.Account + ":" + resource
}

func roleARN(call *awsapi.Call, name string) string {
	return "arn:aws:iam::" + call.Caller.Account + ":role/" + name
}
