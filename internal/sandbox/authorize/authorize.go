// Package authorize holds calls to their caller's IAM policies, as AWS does before a service sees them.
// It also answers the calls that only ask: EC2's dry runs, and the policy simulator.
package authorize

import (
	"bytes"
	"maps"
	"net/http"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

type authorizer struct {
	directory *iam.Directory
	moto      awsapi.Moto
	// services are the endpoint's own, which no policy guards.
	services map[string]awsapi.Service
}

// Guard puts every service of an endpoint behind IAM.
func Guard(endpoint *awsapi.Endpoint, moto awsapi.Moto) {
	a := &authorizer{directory: endpoint.Directory, moto: moto, services: maps.Clone(endpoint.Services)}
	for name, service := range a.services {
		endpoint.Services[name] = guarded{a, service}
	}
	endpoint.Fallback = guarded{a, endpoint.Fallback}
}

type guarded struct {
	*authorizer
	next awsapi.Service
}

// Route implements awsapi.Service.
func (g guarded) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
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
		// EKS has no Fargate in GovCloud, and says so with a denial, whatever the policies.
		return awsapi.Errorf(http.StatusForbidden, "AccessDeniedException", "Account %s is not authorized to use this service", call.Caller.Account)
	}
	if !a.directory.Restricted(call.Caller.Principal) || call.Operation == "GetCallerIdentity" {
		return nil
	}
	switch form := call.Form(); call.Service {
	case "eks":
		return a.authorizeEKS(call)
	case "autoscaling":
		return a.authorizeScaling(call)
	case "ec2":
		return a.authorizeEC2(call)
	case "ssm":
		return a.require(call, request(call, parameterARN(call)))
	case "sts":
		return a.require(call, request(call, form.Get("RoleArn")))
	case "iam":
		if form.Has("RoleName") {
			return a.require(call, request(call, roleARN(call, form.Get("RoleName"))))
		}
		return a.require(call, request(call, form.Get("PolicySourceArn")))
	}
	return a.require(call, request(call, "*"))
}

// request is a call's own action on a resource.
func request(call *awsapi.Call, resource string) iam.Request {
	return iam.Request{Action: call.Service + ":" + call.Operation, Resource: resource, Context: map[string][]string{}}
}

func passRole(role, service string) iam.Request {
	return iam.Request{Action: "iam:PassRole", Resource: role, Context: map[string][]string{"iam:PassedToService": {service}}}
}

// require words the first denial as the called service does.
func (a *authorizer) require(call *awsapi.Call, requests ...iam.Request) error {
	const denial = "User: %s is not authorized to perform: %s on resource: %s"
	for _, r := range requests {
		context := map[string][]string{"aws:RequestedRegion": {call.Region}, "aws:PrincipalAccount": {call.Caller.Account}}
		maps.Copy(context, r.Context)
		r.Context = context
		if a.directory.Evaluate(call.Caller.Principal, r) == iam.Allowed {
			continue
		}
		code, format := "AccessDeniedException", denial
		switch call.Service {
		case "ec2":
			code, format = "UnauthorizedOperation", "You are not authorized to perform this operation. "+denial
		case "autoscaling", "iam", "sts":
			code = "AccessDenied"
		}
		return awsapi.Errorf(http.StatusForbidden, code, format, call.Caller.CallerARN(), r.Action, r.Resource)
	}
	return nil
}

// look asks the called service about a resource, with no policy, fault or journal in the way.
func (a *authorizer) look(call *awsapi.Call, target string) ([]byte, error) {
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
