package network

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// Interface is a network interface that a service holds. moto has it as a plain, detached one.
type Interface struct {
	VPC, Subnet, Description string
	// Type is empty for a plain interface.
	Type string
	// Instance is set for a node's interface. Any other is managed by its requester.
	Instance string
	Groups   []string
	Tags     map[string]string
	// Public is set if it has a public address.
	Public bool

	// ofBalancer is set for a load balancer's.
	ofBalancer bool
}

func (i Interface) key() [3]string { return [3]string{i.Subnet, i.Description, i.Instance} }

// syncInterfaces gives moto the interfaces that clusters and load balancers have now. It runs before each call that
// depends on them, so it costs nothing otherwise.
func (r *region) syncInterfaces(ctx context.Context) error {
	balancers, err := r.balancerInterfaces(ctx)
	if err != nil {
		return err
	}
	missing := map[[3]string]Interface{}
	for _, i := range append(balancers, r.ClusterInterfaces(r.scope)...) {
		missing[i.key()] = i
	}
	for id, i := range r.held {
		if _, wanted := missing[i.key()]; !wanted && i.Type != "nat_gateway" {
			err = errors.Join(err, r.deleteHeld(ctx, id))
		}
		delete(missing, i.key())
	}
	for _, i := range missing {
		err = errors.Join(err, r.createHeld(ctx, i))
	}
	return err
}

func (r *region) createHeld(ctx context.Context, i Interface) error {
	in := &ec2.CreateNetworkInterfaceInput{
		SubnetId: &i.Subnet, Description: &i.Description, Groups: i.Groups,
		TagSpecifications: tagSpecification(types.ResourceTypeNetworkInterface, i.Tags),
	}
	if i.ofBalancer {
		in.Groups = nil // Its controller may just have deleted them, and moto would create them again.
	}
	out, err := r.ec2.CreateNetworkInterface(ctx, in)
	if err == nil {
		r.held[*out.NetworkInterface.NetworkInterfaceId] = i
	}
	return err
}

func (r *region) deleteHeld(ctx context.Context, id string) error {
	if _, held := r.held[id]; !held {
		return nil
	}
	_, err := r.ec2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &id})
	if err == nil {
		delete(r.held, id)
	}
	return err
}

func tagSpecification(kind types.ResourceType, tags map[string]string) []types.TagSpecification {
	if len(tags) == 0 {
		return nil
	}
	specification := types.TagSpecification{ResourceType: kind}
	for key, value := range tags {
		specification.Tags = append(specification.Tags, types.Tag{Key: &key, Value: &value})
	}
	return []types.TagSpecification{specification}
}

// balancerInterfaces returns an interface for each subnet of each load balancer outside the default VPC.
func (r *region) balancerInterfaces(ctx context.Context) (all []Interface, err error) {
	defaultVPC, err := r.Accounts.DefaultVPC(ctx, r.scope)
	if err != nil {
		return nil, err
	}
	add := func(i Interface, vpc *string, scheme string) {
		if i.VPC, i.Public, i.ofBalancer = aws.ToString(vpc), scheme != "internal", true; i.VPC != defaultVPC {
			all = append(all, i)
		}
	}
	config := r.Moto.Config(r.scope.Account, r.scope.Region)
	for pages := elbv2.NewDescribeLoadBalancersPaginator(elbv2.NewFromConfig(config), nil); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, b := range page.LoadBalancers {
			_, name, _ := strings.Cut(*b.LoadBalancerArn, ":loadbalancer/")
			for _, zone := range b.AvailabilityZones {
				i := Interface{Subnet: *zone.SubnetId, Description: "ELB " + name, Groups: b.SecurityGroups}
				if b.Type == "network" {
					i.Type = "network_load_balancer"
				}
				add(i, b.VpcId, string(b.Scheme))
			}
		}
	}
	for pages := elb.NewDescribeLoadBalancersPaginator(elb.NewFromConfig(config), nil); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, b := range page.LoadBalancerDescriptions {
			for _, subnet := range b.Subnets {
				add(Interface{Subnet: subnet, Description: "ELB " + *b.LoadBalancerName, Groups: b.SecurityGroups},
					b.VPCId, aws.ToString(b.Scheme))
			}
		}
	}
	return all, nil
}

func (r request) describeInterfaces() (awsapi.Reply, error) {
	if err := r.syncInterfaces(r.ctx); err != nil {
		return awsapi.Reply{}, err
	}
	reply, err := r.forward()
	if err != nil || len(r.held) == 0 {
		return reply, err
	}
	return awsapi.EditXML(reply, func(root *awsapi.Element) {
		for _, item := range root.Child("networkInterfaceSet").Children {
			if i, held := r.held[item.Get("networkInterfaceId")]; held {
				i.describe(item)
			}
		}
	})
}

// describe replaces the fields in which the interface differs from moto's.
func (i Interface) describe(item *awsapi.Element) {
	item.Set("status", "in-use")
	item.Set("description", i.Description)
	item.Set("interfaceType", cmp.Or(i.Type, "interface"))
	item.Set("requesterManaged", strconv.FormatBool(i.Instance == ""))
	attachment := item.Set("attachment", "")
	attachment.Add("status", "attached")
	if i.Instance != "" {
		attachment.Add("instanceId", i.Instance)
		attachment.Add("deleteOnTermination", "true")
	}
	if i.ofBalancer || len(i.Groups) == 0 {
		groups := item.Set("groupSet", "")
		for _, id := range i.Groups {
			groups.Add("item", "").Add("groupId", id)
		}
	}
}

// interfacesIn returns the interfaces that match a filter, once moto has all of them.
func (r request) interfacesIn(name, value string) ([]types.NetworkInterface, error) {
	if err := r.syncInterfaces(r.ctx); err != nil {
		return nil, err
	}
	out, err := r.ec2.DescribeNetworkInterfaces(r.ctx,
		&ec2.DescribeNetworkInterfacesInput{Filters: filter(name, value)})
	if err != nil {
		return nil, err
	}
	return out.NetworkInterfaces, nil
}

func (r request) checkInterfaceUnused() error {
	id := r.form.Get("NetworkInterfaceId")
	err := r.syncInterfaces(r.ctx)
	if _, held := r.held[id]; held {
		return refuse("InvalidNetworkInterface.InUse", "Interface: [%s] in use.", id)
	}
	return err
}
