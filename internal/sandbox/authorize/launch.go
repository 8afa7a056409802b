package authorize

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// template is what a launch template's version asks of whoever launches it.
type template struct {
	ID      string   `xml:"launchTemplateVersionSet>item>launchTemplateId"`
	Image   string   `xml:"launchTemplateVersionSet>item>launchTemplateData>imageId"`
	Profile string   `xml:"launchTemplateVersionSet>item>launchTemplateData>iamInstanceProfile>name"`
	Tagged  []string `xml:"launchTemplateVersionSet>item>launchTemplateData>tagSpecificationSet>item>resourceType"`
}

func templateIn(form url.Values, prefix string) ec2api.TemplateRef {
	return ec2api.TemplateRef{
		ID: form.Get(prefix + "LaunchTemplateId"), Name: form.Get(prefix + "LaunchTemplateName"), Version: form.Get(prefix + "Version"),
	}
}

func (a *authorizer) template(call *awsapi.Call, ref ec2api.TemplateRef) (t template, err error) {
	form := url.Values{"Action": {"DescribeLaunchTemplateVersions"}, "LaunchTemplateVersion.1": {cmp.Or(ref.Version, "$Default")}}
	if ref.ID != "" {
		form.Set("LaunchTemplateId", ref.ID)
	} else {
		form.Set("LaunchTemplateName", ref.Name)
	}
	if a.moto.EC2(call.HTTP.Context(), call.Scope(), form, &t) != nil || t.ID == "" {
		return t, awsapi.Errorf(http.StatusBadRequest, "InvalidLaunchTemplateId.NotFound", "The specified launch template does not exist.")
	}
	return t, nil
}

// launchRequests are what RunInstances asks of IAM: each resource, the tags, and the instance profile's role.
func (a *authorizer) launchRequests(call *awsapi.Call, ref ec2api.TemplateRef) (requests []iam.Request, err error) {
	t, err := a.template(call, ref)
	if err != nil {
		return nil, err
	}
	arn := regionalARN(call, "ec2", "launch-template/"+t.ID)
	resources := []string{arn, "arn:aws:ec2:" + call.Region + "::image/" + t.Image}
	for _, kind := range []string{"instance", "volume", "network-interface", "subnet", "security-group"} {
		resources = append(resources, regionalARN(call, "ec2", kind+"/*"))
	}
	for _, resource := range resources {
		requests = append(requests, iam.Request{Action: "ec2:RunInstances", Resource: resource, Context: map[string][]string{"ec2:LaunchTemplate": {arn}}})
	}
	for _, kind := range t.Tagged {
		requests = append(requests, createTags(regionalARN(call, "ec2", kind+"/*"), "RunInstances"))
	}
	if t.Profile == "" {
		return requests, nil
	}
	var profile struct {
		Role string `xml:"GetInstanceProfileResult>InstanceProfile>Roles>member>Arn"`
	}
	form := url.Values{"Action": {"GetInstanceProfile"}, "Version": {"2010-05-08"}, "InstanceProfileName": {t.Profile}}
	if a.moto.Query(call.HTTP.Context(), call.Scope(), "iam", form, &profile) != nil {
		return nil, awsapi.Errorf(http.StatusBadRequest, "InvalidParameterValue", "Invalid IAM Instance Profile name")
	}
	return append(requests, passRole(profile.Role, "ec2.amazonaws.com")), nil
}

// createTags is what EC2 asks of a call that tags what it creates.
func createTags(resource, operation string) iam.Request {
	return iam.Request{Action: "ec2:CreateTags", Resource: resource, Context: map[string][]string{"ec2:CreateAction": {operation}}}
}

// mayLaunch is the dry run that EKS and Auto Scaling make as their caller. They report a bad template themselves.
func (a *authorizer) mayLaunch(call *awsapi.Call, ref ec2api.TemplateRef) bool {
	requests, err := a.launchRequests(call, ref)
	return err != nil || a.require(call, requests...) == nil
}

func (a *authorizer) authorizeEC2(call *awsapi.Call) error {
	form := call.Form()
	switch ref := templateIn(form, "LaunchTemplate."); {
	case call.Operation == "RunInstances" && ref.ID+ref.Name != "":
		if err := a.checkImage(call); err != nil {
			return err
		}
		requests, err := a.launchRequests(call, ref)
		return cmp.Or(err, a.require(call, requests...))
	case call.Operation == "CreateLaunchTemplateVersion":
		t, err := a.template(call, ec2api.TemplateRef{ID: form.Get("LaunchTemplateId"), Name: form.Get("LaunchTemplateName")})
		return cmp.Or(err, a.require(call, request(call, regionalARN(call, "ec2", "launch-template/"+t.ID))))
	case call.Operation == "CreateLaunchTemplate":
		resource := regionalARN(call, "ec2", "launch-template/*")
		requests := []iam.Request{request(call, resource)}
		if form.Has("TagSpecification.1.Tag.1.Key") {
			requests = append(requests, createTags(resource, call.Operation))
		}
		return a.require(call, requests...)
	}
	return a.require(call, request(call, "*"))
}

// checkImage refuses a launch with no image, which EC2 does before it asks IAM.
func (a *authorizer) checkImage(call *awsapi.Call) error {
	if call.Form().Has("ImageId") {
		return nil
	}
	t, err := a.template(call, templateIn(call.Form(), "LaunchTemplate."))
	if err == nil && t.Image == "" {
		return awsapi.Errorf(http.StatusBadRequest, "MissingParameter", "The request must contain the parameter ImageId")
	}
	return err
}

// dryRun answers a call that IAM has allowed.
func (a *authorizer) dryRun(call *awsapi.Call) error {
	if call.Operation == "RunInstances" {
		if err := a.checkImage(call); err != nil {
			return err
		}
	}
	return awsapi.Errorf(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
}
