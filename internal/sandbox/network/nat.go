package network

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// natGateway is what moto does not keep of a NAT gateway.
type natGateway struct {
	ID          string `xml:"natGateway>natGatewayId"`
	VPC         string `xml:"natGateway>vpcId"`
	Interface   string `xml:"natGateway>natGatewayAddressSet>item>networkInterfaceId"`
	Association string `xml:"natGateway>natGatewayAddressSet>item>associationId"`

	state types.NatGatewayState
	// since is when it was created or, later, when its deletion began.
	since time.Time
	// failure is set if it fails instead of becoming available.
	failure *awsapi.Error
}

// isRoutable reports whether a route to the gateway works, or soon will. The gateway may be nil.
func (g *natGateway) isRoutable() bool {
	return g != nil && (g.state == types.NatGatewayStatePending || g.state == types.NatGatewayStateAvailable)
}

func (g *natGateway) isDeleted() bool {
	return g.state == types.NatGatewayStateDeleting || g.state == types.NatGatewayStateDeleted
}

func (r request) createNATGateway() (awsapi.Reply, error) {
	reply, err := r.once(r.startNATGateway)
	if err != nil {
		return reply, err
	}
	return awsapi.EditXML(reply, func(root *awsapi.Element) {
		root.Set("clientToken", r.form.Get("ClientToken"))
		r.setNATState(root.Child("natGateway"))
	})
}

func (r request) startNATGateway() (awsapi.Reply, error) {
	form := maps.Clone(r.form)
	form.Set("ConnectivityType", cmp.Or(form.Get("ConnectivityType"), "public"))
	g := &natGateway{state: types.NatGatewayStatePending, since: time.Now()}
	var err error
	if form.Get("ConnectivityType") == "public" {
		if g.failure, err = r.publicNATFailure(); err != nil {
			return awsapi.Reply{}, err
		}
	}
	if g.failure != nil {
		form.Del("AllocationId")
	}
	reply, err := r.Moto.SendEC2(r.ctx, r.scope, form)
	if err != nil || reply.Status != http.StatusOK {
		return reply, err
	}
	if err := xml.Unmarshal(reply.Body, g); err != nil {
		return reply, err
	}
	r.gateways[g.ID] = g
	r.held[g.Interface] = Interface{
		Type: "nat_gateway", Description: "Interface for NAT Gateway " + g.ID, VPC: g.VPC, Public: g.Association != "",
	}
	return reply, nil
}

// publicNATFailure returns why EC2 would accept the call and then fail the gateway, or nil.
func (r request) publicNATFailure() (*awsapi.Error, error) {
	subnetID, allocation := r.form.Get("SubnetId"), r.form.Get("AllocationId")
	if allocation == "" {
		return nil, refuse("MissingParameter", "A public NAT gateway needs the parameter AllocationId")
	}
	subnets, err := r.ec2.DescribeSubnets(r.ctx, &ec2.DescribeSubnetsInput{Filters: filter("subnet-id", subnetID)})
	if err != nil {
		return nil, err
	}
	address, err := r.findAddress("allocation-id", allocation)
	switch {
	case err != nil:
		return nil, err
	case len(subnets.Subnets) == 0:
		return nil, refuse(notFoundCodes["subnet"], "The subnet ID '%s' does not exist", subnetID)
	case address == nil:
		return nil, refuse(notFoundCodes["eipalloc"], "The allocation ID '%s' does not exist", allocation)
	case address.AssociationId != nil:
		return &awsapi.Error{
			Code:    "Resource.AlreadyAssociated",
			Message: "Elastic IP address [" + allocation + "] is already associated",
		}, nil
	}
	vpc := *subnets.Subnets[0].VpcId
	if gateway, err := r.internetGatewayOf(r.ctx, vpc); err != nil || gateway != "" {
		return nil, err
	}
	return &awsapi.Error{
		Code: "Gateway.NotAttached", Message: "Network " + vpc + " has no Internet gateway attached",
	}, nil
}

func (r request) deleteNATGateway() (awsapi.Reply, error) {
	id := r.form.Get("NatGatewayId")
	g := r.gateways[id]
	if g == nil || g.state == types.NatGatewayStateDeleted {
		return awsapi.Reply{}, refuse("NatGatewayNotFound", "The Nat Gateway %s was not found", id)
	}
	if !g.isDeleted() {
		g.state, g.since = types.NatGatewayStateDeleting, time.Now()
	}
	return r.forward()
}

// advanceNATGateways ends each creation and deletion that has taken its time.
func (r *region) advanceNATGateways(ctx context.Context) error {
	delay := r.Accounts.Behavior(r.scope.Account).NATGateway.Duration
	for _, g := range r.gateways {
		var err error
		switch {
		case time.Since(g.since) < delay:
		case g.state == types.NatGatewayStateDeleting:
			err = r.release(ctx, g, types.NatGatewayStateDeleted)
		case g.state == types.NatGatewayStatePending && g.failure != nil:
			err = r.release(ctx, g, types.NatGatewayStateFailed)
		case g.state == types.NatGatewayStatePending:
			g.state = types.NatGatewayStateAvailable
		}
		if err != nil {
			return fmt.Errorf("release what %s holds: %w", g.ID, err)
		}
	}
	return nil
}

// release frees a gateway's address and interface, and then gives it its final state.
func (r *region) release(ctx context.Context, g *natGateway, final types.NatGatewayState) error {
	if g.Association != "" {
		_, err := r.ec2.DisassociateAddress(ctx, &ec2.DisassociateAddressInput{AssociationId: &g.Association})
		if err != nil {
			return err
		}
		g.Association = ""
	}
	err := r.deleteHeld(ctx, g.Interface)
	if err == nil {
		g.state = final
	}
	return err
}

func (r *region) setNATState(item *awsapi.Element) {
	g := r.gateways[item.Get("natGatewayId")]
	if g == nil {
		return // another of moto's services made it
	}
	item.Set("state", string(g.state))
	if g.state == types.NatGatewayStateFailed {
		item.Set("failureCode", g.failure.Code)
		item.Set("failureMessage", g.failure.Message)
	}
	if g.isDeleted() {
		item.Set("deleteTime", g.since.UTC().Format(time.RFC3339))
	}
}

// natFilterFields maps a filter's name to the field that it compares.
var natFilterFields = map[string]string{
	"nat-gateway-id": "natGatewayId", "state": "state", "subnet-id": "subnetId", "vpc-id": "vpcId",
}

// describeNATGateways applies the filters itself, since moto ignores those on tags and does not know the states.
func (r request) describeNATGateways() (awsapi.Reply, error) {
	ids := awsapi.List(r.form, "NatGatewayId")
	for _, id := range ids {
		if r.gateways[id] == nil {
			return awsapi.Reply{}, refuse("NatGatewayNotFound", "NAT gateway %s was not found", id)
		}
	}
	filters := map[string][]string{}
	if len(ids) > 0 {
		filters["nat-gateway-id"] = ids
	}
	for i := 1; r.form.Has("Filter." + strconv.Itoa(i) + ".Name"); i++ {
		name := r.form.Get("Filter." + strconv.Itoa(i) + ".Name")
		if natFilterFields[name] == "" && name != "tag-key" && !strings.HasPrefix(name, "tag:") {
			return awsapi.Reply{}, refuse("InvalidParameterValue", "The filter '%s' is invalid", name)
		}
		filters[name] = awsapi.List(r.form, "Filter."+strconv.Itoa(i)+".Value")
	}
	reply, err := r.Moto.SendEC2(r.ctx, r.scope, url.Values{"Action": {"DescribeNatGateways"}})
	if err != nil {
		return reply, err
	}
	return awsapi.EditXML(reply, func(root *awsapi.Element) {
		root.Child("natGatewaySet").Remove(func(item *awsapi.Element) bool {
			r.setNATState(item)
			return !matchesNATFilters(item, filters)
		})
	})
}

func matchesNATFilters(item *awsapi.Element, filters map[string][]string) bool {
	tags := item.Tags()
	for name, wanted := range filters {
		values := []string{item.Get(natFilterFields[name])}
		if key, isTag := strings.CutPrefix(name, "tag:"); isTag {
			values = []string{tags[key]}
		} else if name == "tag-key" {
			values = slices.Collect(maps.Keys(tags))
		}
		if !slices.ContainsFunc(values, func(value string) bool { return slices.Contains(wanted, value) }) {
			return false
		}
	}
	return true
}
