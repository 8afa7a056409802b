package network

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// createdID finds the new resource's ID in the reply to each operation whose result propagates.
var createdID = map[string]*regexp.Regexp{
	"CreateVpc":             regexp.MustCompile(`<vpcId>([^<]+)`),
	"CreateSubnet":          regexp.MustCompile(`<subnetId>([^<]+)`),
	"CreateInternetGateway": regexp.MustCompile(`<internetGatewayId>([^<]+)`),
	"CreateRouteTable":      regexp.MustCompile(`<routeTableId>([^<]+)`),
	"CreateNatGateway":      regexp.MustCompile(`<natGatewayId[^>]*>([^<]+)`),
	"AllocateAddress":       regexp.MustCompile(`<allocationId>([^<]+)`),
	"CreateSecurityGroup":   regexp.MustCompile(`<groupId>([^<]+)`),
}

// notFoundCodes maps the prefix of an ID to EC2's error for one that it does not know.
var notFoundCodes = map[string]string{
	"vpc": "InvalidVpcID.NotFound", "subnet": "InvalidSubnetID.NotFound", "igw": "InvalidInternetGatewayID.NotFound",
	"rtb": "InvalidRouteTableID.NotFound", "nat": "InvalidNatGatewayID.NotFound", "sg": "InvalidGroup.NotFound",
	"eipalloc": "InvalidAllocationID.NotFound",
}

func notFound(operation, id string) error {
	prefix, _, _ := strings.Cut(id, "-")
	code := notFoundCodes[prefix]
	if prefix == "nat" && strings.Contains(operation, "NatGateway") {
		code = "NatGatewayNotFound"
	}
	return refuse(code, "The ID '%s' does not exist", id)
}

func (r *region) noteCreated(operation string, reply awsapi.Reply) {
	if createdID[operation] == nil {
		return
	}
	if match := createdID[operation].FindSubmatch(reply.Body); match != nil {
		if _, replayed := r.createdAt[string(match[1])]; !replayed {
			r.createdAt[string(match[1])] = time.Now()
		}
	}
}

// hiddenIDs returns the resources that moto has and callers cannot see: those that have not propagated, and an empty
// account's default VPC. That is not deleted, because moto would make the next subnet in each zone a default one.
func (r *region) hiddenIDs(ctx context.Context) (ids []string, err error) {
	delay := r.Accounts.Behavior(r.scope.Account).EC2Propagation.Duration
	for id, at := range r.createdAt {
		if time.Since(at) < delay {
			ids = append(ids, id)
		} else {
			r.createdAt[id] = time.Time{}
		}
	}
	if !r.Accounts.IsEmpty(r.scope.Account) {
		return ids, nil
	}
	id, err := r.Accounts.DefaultVPC(ctx, r.scope)
	return append(ids, id), err
}

// checkVisible refuses a call that names a hidden resource. A filter may name one, and then matches nothing.
func (r request) checkVisible(hidden []string) error {
	for name, values := range r.form {
		if strings.Contains(name, "Id") && slices.Contains(hidden, values[0]) {
			return notFound(r.form.Get("Action"), values[0])
		}
	}
	return nil
}

// withoutHidden removes from a listing the hidden resources, and what is in a hidden VPC.
func withoutHidden(operation string, reply awsapi.Reply, hidden []string) (awsapi.Reply, error) {
	if !strings.HasPrefix(operation, "Describe") ||
		!slices.ContainsFunc(hidden, func(id string) bool { return bytes.Contains(reply.Body, []byte(id)) }) {
		return reply, nil
	}
	isHiddenID := func(field *awsapi.Element) bool { return slices.Contains(hidden, field.Text) }
	return awsapi.EditXML(reply, func(root *awsapi.Element) {
		for _, list := range root.Children {
			list.Remove(func(item *awsapi.Element) bool { return slices.ContainsFunc(item.Children, isHiddenID) })
		}
	})
}
