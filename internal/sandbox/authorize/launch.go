package authorize

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// launchTemplate holds the fields of a launch template version that decide which permissions a launch needs.
type launchTemplate struct {
	ID      string   `xml:"launchTemplateVersionSet>item>launchTemplateId"`
	Image   string   `xml:"launchTemplateVersionSet>item>launchTemplateData>imageId"`
	Profile string   `xml:"launchTemplateVersionSet>item>launchTemplateData>iamInstanceProfile>name"`
	Tagged  []string `xml:"launchTemplateVersionSet>item>launchTemplateData>tagSpecificationSet>item>resourceType"`
}

func templateRefIn(form url.Values, prefix string) ec2api.TemplateRef {
	return ec2api.TemplateRef{
		ID: form.Get(prefix + "LaunchTemplateId"), Name: form.Get(prefix + "LaunchTemplateName"),
		Version: form.Get(prefix + "Version"),
	}
}

func (a *authorizer) describeTemplate(call *awsapi.Call, ref ec2api.TemplateRef) (t launchTemplate, err error) {
	form := url.Values{
		"Action": {"DescribeLaunchTemplateVersions"}, "LaunchTemplateVersion.1": {cmp.Or(ref.Version, "$Default")},
	}
	if ref.ID != "" {
		form.Set("LaunchTemplateId", ref.ID)
	} else {
		form.Set("LaunchTemplateName", ref.Name)
	}
	if a.moto.EC2(call.HTTP.Context(), call.Scope(), form, &t) != nil || t.ID == "" {
		return t, awsapi.Errorf(http.StatusBadRequest, "InvalidLaunchTemplateId.NotFound",
			"The specified launch template does not exist.")
	}
	return t, nil
}

// launchRequests returns the IAM requests of RunInstances: one for each resource, the tags and the instance profile's
// role.
func (a *authorizer) launchRequests(call *awsapi.Call, ref ec2api.TemplateRef) (requests []iam.Request, err error) {
	t, err := a.describeTemplate(call, ref)
	if err != nil {
		return nil, err
	}
	arn := regionalARN(call, "ec2", "launch-template/"+t.ID)
	resources := []string{arn, "arn:aws:ec2:" + call.Region + "::image/" + t.Image}
	for _, kind := range []string{"instance", "volume", "network-interface", "subnet", "security-group"} {
		resources = append(resources, regionalARN(call, "ec2", kind+"/*"))
	}
	for _, resource := range resources {
		requests = append(requests, iam.Request{
			Action: "ec2:RunInstances", Resource: resource, Context: map[string][]string{"ec2:LaunchTemplate": {arn}},
		})
	}
	for _, kind := range t.Tagged {
		requests = append(requests, createTagsRequest(regionalARN(call, "ec2", kind+"/*"), "RunInstances"))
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
	return append(requests, passRoleRequest(profile.Role, "ec2.amazonaws.com")), nil
}

// createTagsRequest returns the IAM request of an EC2 call that tags the resource it creates.
func createTagsRequest(resource, operation string) iam.Request {
	return iam.Request{
		Action: "ec2:CreateTags", Resource: resource, Context: map[string][]string{"ec2:CreateAction": {operation}},
	}
}

// canLaunch reports whether the caller may launch from a template. EKS and Auto Scaling make this dry run as their
// caller. A bad template passes, because they report that themselves.
func (a *authorizer) canLaunch(call *awsapi.Call, ref ec2api.TemplateRef) bool {
	requests, err := a.launchRequests(call, ref)
	return err != nil || a.require(call, requests...) == nil
}

func (a *authorizer) authorizeEC2(call *awsapi.Call) error {
	form := call.Form()
	switch ref := templateRefIn(form, "LaunchTemplate."); {
	case call.Operation == "RunInstances" && ref.ID+ref.Name != "":
		if err := a.checkImage(call); err != nil {
			return err
		}
		requests, err := a.launchRequests(call, ref)
		return cmp.Or(err, a.require(call, requests...))
	case call.Operation == "CreateLaunchTemplateVersion":
		t, err := a.describeTemplate(call, ec2api.TemplateRef{
			ID: form.Get("LaunchTemplateId"), Name: form.Get("LaunchTemplateName"),
		})
		return cmp.Or(err, a.require(call, newRequest(call, regionalARN(call, "ec2", "launch-template/"+t.ID))))
	case call.Operation == "CreateLaunchTemplate":
		resource := regionalARN(call, "ec2", "launch-template/*")
		requests := []iam.Request{newRequest(call, resource)}
		if form.Has("TagSpecification.1.Tag.1.Key") {
			requests = append(requests, createTagsRequest(resource, call.Operation))
		}
		return a.require(call, requests...)
	}
	return a.authorizeEC2Resources(call)
}

// checkImage rejects a launch with no image. EC2 checks this before IAM.
func (a *authorizer) checkImage(call *awsapi.Call) error {
	if call.Form().Has("ImageId") {
		return nil
	}
	t, err := a.describeTemplate(call, templateRefIn(call.Form(), "LaunchTemplate."))
	if err == nil && t.Image == "" {
		return awsapi.Errorf(http.StatusBadRequest, "MissingParameter",
			"The request must contain the parameter ImageId")
	}
	return err
}

// dryRun returns the result of a dry run that IAM has allowed.
func (a *authorizer) dryRun(call *awsapi.Call) error {
	if call.Operation == "RunInstances" {
		if err := a.checkImage(call); err != nil {
			return err
		}
	}
	return awsapi.Errorf(http.StatusPreconditionFailed, "DryRunOperation",
		"Request would have succeeded, but DryRun flag is set.")
}
