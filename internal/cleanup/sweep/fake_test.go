package sweep_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/workflows/api"
)

// resource is something in the fake account.
type resource struct {
	kind       api.AWSResourceKind
	tags       map[string]string
	attachedTo string
	autoMode   bool
	// deleteError, if set, is the response to a delete.
	deleteError *awstest.Error
}

// account is a fake of EC2 and Elastic Load Balancing, in which the cluster shop has been deleted.
type account struct {
	*awstest.Server
	session *aws.Session

	mu        sync.Mutex
	resources map[string]*resource
	deleted   []string
}

func newAccount(t *testing.T, resources map[string]*resource) *account {
	a := &account{Server: awstest.New(t), resources: resources}
	a.session = a.Session()
	a.Fail("GET /clusters/shop", http.StatusNotFound, "ResourceNotFoundException", "")
	a.describeEC2("DescribeInstances", api.AWSInstance,
		"<reservationSet><item><instancesSet>%s</instancesSet></item></reservationSet>", "instanceId")
	a.describeEC2("DescribeNetworkInterfaces", api.AWSNetworkInterface,
		"<networkInterfaceSet>%s</networkInterfaceSet>", "networkInterfaceId")
	a.describeEC2("DescribeVolumes", api.AWSVolume, "<volumeSet>%s</volumeSet>", "volumeId")
	a.describeEC2("DescribeSecurityGroups", api.AWSSecurityGroup,
		"<securityGroupInfo>%s</securityGroupInfo>", "groupId")
	a.describeEC2("DescribeSnapshots", api.AWSSnapshot, "<snapshotSet>%s</snapshotSet>", "snapshotId")
	a.handle("DescribeLoadBalancers", func(r awstest.Request) (string, *awstest.Error) {
		if isClassic(r) {
			return a.describeELB(api.AWSLoadBalancer, r, "LoadBalancerDescriptions", "LoadBalancerName")
		}
		return a.describeELB(api.AWSLoadBalancer, r, "LoadBalancers", "LoadBalancerArn")
	})
	a.handle("DescribeTargetGroups", func(r awstest.Request) (string, *awstest.Error) {
		return a.describeELB(api.AWSTargetGroup, r, "TargetGroups", "TargetGroupArn")
	})
	a.handle("DescribeTags", a.describeTags)
	a.handle("CreateTags", func(r awstest.Request) (string, *awstest.Error) {
		a.resources[r.Form.Get("ResourceId.1")].tags[r.Form.Get("Tag.1.Key")] = r.Form.Get("Tag.1.Value")
		return "", nil
	})
	for _, action := range []string{
		"TerminateInstances", "DeleteNetworkInterface", "DeleteVolume", "DeleteSecurityGroup", "DeleteLoadBalancer",
		"DeleteTargetGroup",
	} {
		a.handle(action, a.delete)
	}
	return a
}

func (a *account) handle(action string, handler awstest.Handler) {
	a.Handle(action, func(r awstest.Request) (string, *awstest.Error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		return handler(r)
	})
}

// remaining returns the IDs of the resources that exist.
func (a *account) remaining() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.resources))
}

func (a *account) deletedInOrder() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deleted
}

func (a *account) describeEC2(action string, kind api.AWSResourceKind, list, idElement string) {
	a.handle(action, func(r awstest.Request) (string, *awstest.Error) {
		var xml string
		for id, found := range a.resources {
			hidden := found.autoMode && r.Form.Get("IncludeManagedResources") != "true"
			if found.kind != kind || hidden ||
				!found.matches(id, r.Form.Get("Filter.1.Name"), r.List("Filter.1.Value")) {
				continue
			}
			xml += fmt.Sprintf(
				"<item><%[1]s>%[2]s</%[1]s><instanceState><name>running</name></instanceState>"+
					"<operator><managed>%[3]t</managed></operator>"+
					"<attachmentSet><item><instanceId>%[4]s</instanceId></item></attachmentSet>"+
					"<tagSet>%[5]s</tagSet></item>",
				idElement, id, found.autoMode, found.attachedTo,
				found.formatTags("<item><key>%s</key><value>%s</value></item>"))
		}
		return fmt.Sprintf(list, xml), nil
	})
}

func (r *resource) matches(id, filter string, values []string) bool {
	if key, ok := strings.CutPrefix(filter, "tag:"); ok {
		return r.tags[key] == values[0]
	}
	if filter == "tag-key" {
		return r.tags[values[0]] != ""
	}
	return slices.Contains(values, id)
}

func (r *resource) formatTags(format string) (xml string) {
	for key, value := range r.tags {
		xml += fmt.Sprintf(format, key, value)
	}
	return xml
}

func isClassic(r awstest.Request) bool { return r.Form.Get("Version") == "2012-06-01" }

var errLoadBalancerNotFound = &awstest.Error{Status: http.StatusBadRequest, Code: "LoadBalancerNotFound"}

func (a *account) describeELB(
	kind api.AWSResourceKind, r awstest.Request, list, idElement string,
) (string, *awstest.Error) {
	wanted := r.Form.Get(idElement + "s.member.1")
	if wanted != "" && a.resources[wanted] == nil {
		return "", errLoadBalancerNotFound
	}
	var xml string
	for id, found := range a.resources {
		if found.kind == kind && isClassic(r) != strings.HasPrefix(id, "arn:") {
			xml += fmt.Sprintf("<member><%[1]s>%[2]s</%[1]s></member>", idElement, id)
		}
	}
	return fmt.Sprintf("<%[1]s>%[2]s</%[1]s>", list, xml), nil
}

// describeTags fails as a whole if one of the resources has no tags, as if that one had just been deleted.
func (a *account) describeTags(r awstest.Request) (string, *awstest.Error) {
	var xml string
	for _, id := range append(r.List("ResourceArns.member"), r.List("LoadBalancerNames.member")...) {
		if a.resources[id].tags == nil {
			return "", errLoadBalancerNotFound
		}
		xml += fmt.Sprintf(
			"<member><ResourceArn>%[1]s</ResourceArn><LoadBalancerName>%[1]s</LoadBalancerName>"+
				"<Tags>%[2]s</Tags></member>",
			id, a.resources[id].formatTags("<member><Key>%s</Key><Value>%s</Value></member>"))
	}
	return "<TagDescriptions>" + xml + "</TagDescriptions>", nil
}

func (a *account) delete(r awstest.Request) (string, *awstest.Error) {
	var id string
	for _, parameter := range []string{
		"InstanceId.1", "NetworkInterfaceId", "VolumeId", "GroupId", "LoadBalancerArn", "LoadBalancerName",
		"TargetGroupArn",
	} {
		id += r.Form.Get(parameter)
	}
	if failure := a.resources[id].deleteError; failure != nil {
		return "", failure
	}
	delete(a.resources, id)
	a.deleted = append(a.deleted, id)
	return "", nil
}

// tagged returns a resource with tags that are given as key=value.
func tagged(kind api.AWSResourceKind, tags ...string) *resource {
	r := &resource{kind: kind, tags: map[string]string{}}
	for _, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		r.tags[key] = value
	}
	return r
}
