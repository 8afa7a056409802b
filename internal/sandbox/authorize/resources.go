package authorize

import (
	"encoding/json"
	"encoding/xml"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// eksResourceTypes maps a word in an EKS operation's name to the resource type that it acts on.
var eksResourceTypes = map[string]string{
	"Nodegroup": "nodegroup", "Addon": "addon", "FargateProfile": "fargateprofile", "Capability": "capability",
	"AccessEntry": "access-entry", "AccessPolic": "access-entry", "PodIdentity": "podidentityassociation",
}

// eksResourceARN returns the resource that IAM checks for an EKS call. Following the Service Authorization Reference,
// Create and List calls are checked against the cluster, and tagging calls against the resource that they name.
func eksResourceARN(call *awsapi.Call) string {
	if tagged, ok := strings.CutPrefix(call.HTTP.URL.Path, "/tags/"); ok {
		return tagged
	}
	if call.Cluster == "" || call.Operation == "CreateCluster" {
		return "*"
	}
	onCluster := strings.HasPrefix(call.Operation, "Create") || strings.HasPrefix(call.Operation, "List")
	for word, kind := range eksResourceTypes {
		if !onCluster && strings.Contains(call.Operation, word) {
			return regionalARN(call, "eks", kind+"/"+call.Cluster+"/"+call.Resource+"/*")
		}
	}
	return regionalARN(call, "eks", "cluster/"+call.Cluster)
}

// eksRequest returns the IAM request for an EKS call's own action, with the tags that it sets or removes.
func eksRequest(call *awsapi.Call) iam.Request {
	var in struct{ Tags map[string]string }
	_ = json.Unmarshal(call.Body, &in) // the service reports a bad body
	r := withRequestTags(newRequest(call, eksResourceARN(call)), in.Tags)
	if removed := call.HTTP.URL.Query()["tagKeys"]; len(removed) > 0 {
		r.Context["aws:TagKeys"] = removed
	}
	return r
}

// groupSettings are the fields of an EKS request, or of a node group, that lead to further checks.
type groupSettings struct {
	RoleArn, NodeRole, PodExecutionRoleArn, ServiceAccountRoleArn string
	ComputeConfig                                                 struct{ NodeRoleArn string }
	PodIdentityAssociations                                       []struct{ RoleArn string }
	LaunchTemplate                                                *ec2api.TemplateRef
}

// passedRoles returns the IAM requests for the roles that an EKS call names.
func (in groupSettings) passedRoles(operation string) (requests []iam.Request) {
	const pods = "pods.eks.amazonaws.com"
	service := "eks.amazonaws.com"
	if strings.Contains(operation, "PodIdentity") {
		service = pods
	}
	for _, role := range []string{
		in.RoleArn, in.NodeRole, in.PodExecutionRoleArn, in.ServiceAccountRoleArn, in.ComputeConfig.NodeRoleArn,
	} {
		if role != "" {
			requests = append(requests, passRoleRequest(role, service))
		}
	}
	for _, association := range in.PodIdentityAssociations {
		requests = append(requests, passRoleRequest(association.RoleArn, pods))
	}
	return requests
}

func (a *authorizer) authorizeEKS(call *awsapi.Call) error {
	var in groupSettings
	_ = json.Unmarshal(call.Body, &in) // the service reports a bad body
	requests := append([]iam.Request{eksRequest(call)}, in.passedRoles(call.Operation)...)
	if err := a.require(call, requests...); err != nil {
		return err
	}
	switch {
	case call.Operation == "CreateNodegroup":
		// EKS gets the role by name, so IAM sees an ARN without its path.
		const linked = "AWSServiceRoleForAmazonEKSNodegroup"
		if a.require(call, iam.Request{Action: "iam:GetRole", Resource: roleARN(call, linked)}) != nil {
			return invalidRequest("Failed to validate if SLR: " + linked +
				" already exists due to missing permissions for 'iam:GetRole'")
		}
	case call.Operation == "UpdateNodegroupVersion" && in.LaunchTemplate == nil:
		body, err := a.getResource(call,
			"/clusters/"+url.PathEscape(call.Cluster)+"/node-groups/"+url.PathEscape(call.Resource))
		if err != nil {
			return err
		}
		var out struct{ Nodegroup groupSettings }
		if err := json.Unmarshal(body, &out); err != nil {
			return err
		}
		in = out.Nodegroup
	}
	if in.LaunchTemplate != nil && !a.canLaunch(call, *in.LaunchTemplate) {
		return invalidRequest("You are not authorized to launch instances with this launch template. " +
			"Encoded authorization failure message: c2FuZGJveA")
	}
	return nil
}

func invalidRequest(message string) error {
	return &awsapi.Error{Status: http.StatusBadRequest, Code: "InvalidRequestException", Message: message}
}

func (a *authorizer) authorizeAutoScaling(call *awsapi.Call) error {
	if !call.Write {
		return a.require(call, newRequest(call, "*"))
	}
	query := url.Values{"Action": {"DescribeAutoScalingGroups"}, "AutoScalingGroupNames.member.1": {call.Resource}}
	body, err := a.getResource(call, "/?"+query.Encode())
	if err != nil {
		return err
	}
	var out struct {
		Group struct {
			ARN  string                        `xml:"AutoScalingGroupARN"`
			Tags []struct{ Key, Value string } `xml:"Tags>member"`
		} `xml:"DescribeAutoScalingGroupsResult>AutoScalingGroups>member"`
	}
	if err := xml.Unmarshal(body, &out); err != nil {
		return err
	}
	form, r := call.Form(), newRequest(call, out.Group.ARN)
	for _, tag := range out.Group.Tags {
		r.Context["aws:ResourceTag/"+tag.Key] = []string{tag.Value}
	}
	for i := 1; form.Has("Tags.member." + strconv.Itoa(i) + ".Key"); i++ {
		r.Context["aws:TagKeys"] = append(r.Context["aws:TagKeys"], form.Get("Tags.member."+strconv.Itoa(i)+".Key"))
	}
	if err := a.require(call, r); err != nil {
		return err
	}
	if call.Operation == "LaunchInstances" {
		return a.require(call, iam.Request{Action: "ec2:CreateFleet", Resource: regionalARN(call, "ec2", "fleet/*")})
	}
	for _, prefix := range []string{
		"LaunchTemplate.", "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification.",
	} {
		if ref := templateRefIn(form, prefix); ref.ID+ref.Name != "" && !a.canLaunch(call, ref) {
			return awsapi.Errorf(http.StatusForbidden, "AccessDenied",
				"You are not authorized to use launch template: %s", ref.ID+ref.Name)
		}
	}
	return nil
}

// parameterARN returns the ARN of the requested SSM parameter. AWS's public parameters have no account.
func parameterARN(call *awsapi.Call) string {
	var in struct{ Name string }
	_ = json.Unmarshal(call.Body, &in) // the service reports a bad body
	if strings.HasPrefix(in.Name, "/aws/service/") {
		return "arn:aws:ssm:" + call.Region + "::parameter" + in.Name
	}
	return regionalARN(call, "ssm", "parameter/"+strings.TrimPrefix(in.Name, "/"))
}
