package authorize

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/iamapi"
)

// withResourceTags adds a resource's tags to a request, under the global key and under its service's.
func withResourceTags(r iam.Request, tags map[string]string) iam.Request {
	service, _, _ := strings.Cut(r.Action, ":")
	for key, value := range tags {
		r.Context["aws:ResourceTag/"+key] = []string{value}
		r.Context[service+":ResourceTag/"+key] = []string{value}
	}
	return r
}

// withRequestTags adds the tags that a call sets to a request.
func withRequestTags(r iam.Request, tags map[string]string) iam.Request {
	for key, value := range tags {
		r.Context["aws:RequestTag/"+key] = []string{value}
		r.Context["aws:TagKeys"] = append(r.Context["aws:TagKeys"], key)
	}
	return r
}

// authorizeIAM checks a call against the role, OIDC provider or principal that it names.
func (a *authorizer) authorizeIAM(call *awsapi.Call) error {
	form := call.Form()
	r, err := a.iamRequest(call)
	if err != nil {
		return err
	}
	tags := awsapi.Tags(form, "Tags.member")
	r = withRequestTags(r, tags)
	for key, values := range map[string][]string{
		"aws:TagKeys": awsapi.List(form, "TagKeys.member"), "iam:PolicyARN": form["PolicyArn"],
		"iam:PermissionsBoundary": form["PermissionsBoundary"],
	} {
		if len(values) > 0 {
			r.Context[key] = values
		}
	}
	if kind, creates := strings.CutPrefix(call.Operation, "Create"); creates && len(tags) > 0 {
		return a.require(call, r, iam.Request{Action: "iam:Tag" + kind, Resource: r.Resource, Context: r.Context})
	}
	return a.require(call, r)
}

// iamRequest returns the request for an IAM call, with what is known of its resource. A role that does not exist has
// no path.
func (a *authorizer) iamRequest(call *awsapi.Call) (iam.Request, error) {
	ctx, form := call.HTTP.Context(), call.Form()
	switch name, provider := form.Get("RoleName"), form.Get("OpenIDConnectProviderArn"); {
	case call.Operation == "CreateRole":
		return newRequest(call, roleARN(call, strings.TrimPrefix(form.Get("Path"), "/")+name)), nil
	case call.Operation == "CreateOpenIDConnectProvider":
		host := strings.TrimPrefix(form.Get("Url"), "https://")
		return newRequest(call, "arn:aws:iam::"+call.Caller.Account+":oidc-provider/"+host), nil
	case name != "":
		role, err := a.roles.FindRole(ctx, call.Scope(), name)
		if role == nil {
			return newRequest(call, roleARN(call, name)), err
		}
		r := withResourceTags(newRequest(call, role.ARN), role.Tags)
		if role.Boundary != "" {
			r.Context["iam:PermissionsBoundary"] = []string{role.Boundary}
		}
		return r, err
	case provider != "":
		tags, err := a.roles.ProviderTags(ctx, call.Scope(), provider)
		if iamapi.IsNotFound(err) {
			err = nil
		}
		return withResourceTags(newRequest(call, provider), tags), err
	}
	return newRequest(call, cmp.Or(form.Get("PolicySourceArn"), form.Get("PolicyArn"), "*")), nil
}

// authorizeLoadBalancing checks a write against the load balancer or target group that it names.
func (a *authorizer) authorizeLoadBalancing(call *awsapi.Call) error {
	form := call.Form()
	arn := cmp.Or(form.Get("LoadBalancerArn"), form.Get("TargetGroupArn"))
	query := url.Values{"Action": {"DescribeTags"}, "Version": {form.Get("Version")}, "ResourceArns.member.1": {arn}}
	if name := form.Get("LoadBalancerName"); name != "" {
		arn = regionalARN(call, call.Service, "loadbalancer/"+name)
		query.Del("ResourceArns.member.1")
		query.Set("LoadBalancerNames.member.1", name)
	}
	if !call.Write || arn == "" {
		return a.require(call, newRequest(call, "*"))
	}
	var out struct {
		Tags []struct{ Key, Value string } `xml:"DescribeTagsResult>TagDescriptions>member>Tags>member"`
	}
	if err := a.moto.Query(call.HTTP.Context(), call.Scope(), call.Service, query, &out); err != nil {
		return err
	}
	tags := map[string]string{}
	for _, tag := range out.Tags {
		tags[tag.Key] = tag.Value
	}
	return a.require(call, withResourceTags(newRequest(call, arn), tags))
}
