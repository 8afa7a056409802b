package authorize

import (
	"encoding/xml"
	"net/http"
	"strconv"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// iamHandlers serve the operations that need the sandbox's own identities, which moto does not know.
var iamHandlers = map[string]func(*authorizer, *awsapi.Call) (awsapi.Reply, error){
	"PutUserPolicy":           (*authorizer).putPolicy,
	"DeleteUserPolicy":        (*authorizer).deletePolicy,
	"SimulatePrincipalPolicy": (*authorizer).simulate,
}

func (a *authorizer) putPolicy(call *awsapi.Call) (awsapi.Reply, error) {
	form := call.Form()
	policy, err := iam.ParsePolicy(form.Get("PolicyDocument"))
	if err != nil {
		return awsapi.Reply{}, awsapi.Errorf(http.StatusBadRequest, "MalformedPolicyDocument", "%v", err)
	}
	a.directory.PutPolicy(userARN(call), form.Get("PolicyName"), policy)
	return emptyReply(call)
}

func (a *authorizer) deletePolicy(call *awsapi.Call) (awsapi.Reply, error) {
	a.directory.DeletePolicy(userARN(call), call.Form().Get("PolicyName"))
	return emptyReply(call)
}

func userARN(call *awsapi.Call) string {
	return "arn:aws:iam::" + call.Caller.Account + ":user/" + call.Form().Get("UserName")
}

func emptyReply(call *awsapi.Call) (awsapi.Reply, error) {
	return awsapi.XML(struct{ XMLName xml.Name }{xml.Name{Local: call.Operation + "Response"}})
}

type evaluation struct {
	Action   string       `xml:"EvalActionName"`
	Resource string       `xml:"EvalResourceName"`
	Decision iam.Decision `xml:"EvalDecision"`
	Missing  []string     `xml:"MissingContextValues>member"`
}

func (a *authorizer) simulate(call *awsapi.Call) (awsapi.Reply, error) {
	form := call.Form()
	principal, ok := iam.ParsePrincipal(form.Get("PolicySourceArn"))
	if !ok {
		return awsapi.Reply{}, awsapi.Errorf(http.StatusBadRequest, "InvalidInput", "Invalid Entity Arn: %s",
			form.Get("PolicySourceArn"))
	}
	context := map[string][]string{}
	for i := 1; ; i++ {
		entry := "ContextEntries.member." + strconv.Itoa(i)
		if !form.Has(entry + ".ContextKeyName") {
			break
		}
		context[form.Get(entry+".ContextKeyName")] = awsapi.List(form, entry+".ContextKeyValues.member")
	}
	resources := awsapi.List(form, "ResourceArns.member")
	if len(resources) == 0 {
		resources = []string{"*"}
	}
	var out struct {
		XMLName xml.Name     `xml:"SimulatePrincipalPolicyResponse"`
		Results []evaluation `xml:"SimulatePrincipalPolicyResult>EvaluationResults>member"`
	}
	for _, action := range awsapi.List(form, "ActionNames.member") {
		for _, resource := range resources {
			r := iam.Request{Action: action, Resource: resource, Context: context}
			out.Results = append(out.Results, evaluation{
				action, resource, a.directory.Evaluate(principal, r), a.directory.MissingKeys(principal, r),
			})
		}
	}
	return awsapi.XML(out)
}
