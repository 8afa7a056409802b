package ec2api

import (
	"bytes"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"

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

// element is any part of an XML reply.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
}

// describeManaged hides managed resources unless the call requests them by ID or sets IncludeManagedResources. It adds
// the operator field to those that it returns.
func describeManaged(form url.Values, forward func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	reply, err := forward()
	if err != nil || reply.Status != http.StatusOK || !bytes.Contains(reply.Body, []byte(managedTag)) {
		return reply, err
	}
	var root element
	if err := xml.Unmarshal(reply.Body, &root); err != nil {
		return reply, err
	}
	root.markManaged(form.Get("IncludeManagedResources") == "true" || form.Has(idParameters[form.Get("Action")]))
	return awsapi.XML(root)
}

func (e *element) markManaged(show bool) {
	if !show {
		e.Children = slices.DeleteFunc(e.Children, (*element).isManaged)
	}
	for _, child := range e.Children {
		child.markManaged(show)
	}
	if e.isManaged() {
		e.Children = append(e.Children, &element{XMLName: xml.Name{Local: "operator"}, Children: []*element{
			{XMLName: xml.Name{Local: "managed"}, Text: "true"},
			{XMLName: xml.Name{Local: "hiddenByDefault"}, Text: "true"},
			{XMLName: xml.Name{Local: "principal"}, Text: "eks.amazonaws.com"},
		}})
	}
}

func (e *element) isManaged() bool {
	return slices.ContainsFunc(e.child("tagSet").Children, func(tag *element) bool {
		return tag.child("key").Text == managedTag && tag.child("value").Text == "true"
	})
}

// child returns the first child of that name, or an empty element.
func (e *element) child(name string) *element {
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			return child
		}
	}
	return &element{}
}
