package ec2api

import (
	"bytes"
	"net/url"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// managedTag marks an instance, volume or interface as created by Auto Mode. moto has no such concept.
const managedTag = "sandbox.eksflow.io/managed"

// idParameters maps each operation that hides managed resources to the parameter that requests one by ID.
var idParameters = map[string]string{
	"DescribeInstances":         "InstanceId.1",
	"DescribeVolumes":           "VolumeId.1",
	"DescribeNetworkInterfaces": "NetworkInterfaceId.1",
}

// describeManaged hides managed resources unless the call requests them by ID or sets IncludeManagedResources. It adds
// the operator field to those that it returns.
func describeManaged(form url.Values, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	reply, err := forward()
	if err != nil || !bytes.Contains(reply.Body, []byte(managedTag)) {
		return reply, err
	}
	return awsapi.EditXML(reply, func(root *awsapi.Element) {
		markManaged(root, form.Get("IncludeManagedResources") == "true" || form.Has(idParameters[form.Get("Action")]))
	})
}

func markManaged(e *awsapi.Element, show bool) {
	if !show {
		e.Remove(isManaged)
	}
	for _, child := range e.Children {
		markManaged(child, show)
	}
	if isManaged(e) {
		operator := e.Add("operator", "")
		operator.Add("managed", "true")
		operator.Add("hiddenByDefault", "true")
		operator.Add("principal", "eks.amazonaws.com")
	}
}

func isManaged(e *awsapi.Element) bool { return e.Tags()[managedTag] == "true" }
