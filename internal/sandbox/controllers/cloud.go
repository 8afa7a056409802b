package controllers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"
)

// cloud is one controller's access to moto.
type cloud struct {
	ec2   *ec2.Client
	elb   *elb.Client
	elbv2 *elbv2.Client
	// These are set by findNetwork.
	vpc     string
	subnets []string
}

func newCloud(c Cluster) *cloud {
	config := c.Moto.Config(c.Account, c.Region)
	return &cloud{ec2: ec2.NewFromConfig(config), elb: elb.NewFromConfig(config), elbv2: elbv2.NewFromConfig(config)}
}

// findNetwork looks up the default VPC and two of its subnets, once.
func (c *cloud) findNetwork(ctx context.Context) error {
	if c.vpc != "" {
		return nil
	}
	out, err := c.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: new("default-for-az"), Values: []string{"true"}}}})
	if err != nil {
		return err
	}
	if len(out.Subnets) < 2 {
		return fmt.Errorf("the default VPC has %d subnets, want two", len(out.Subnets))
	}
	c.vpc, c.subnets = *out.Subnets[0].VpcId, []string{*out.Subnets[0].SubnetId, *out.Subnets[1].SubnetId}
	return nil
}

type tags map[string]string

func convertTags[T any](t tags, tag func(key, value *string) T) (out []T) {
	for key, value := range t {
		out = append(out, tag(&key, &value))
	}
	return out
}

func (t tags) on(kind ec2types.ResourceType) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{{
		ResourceType: kind, Tags: convertTags(t, func(k, v *string) ec2types.Tag { return ec2types.Tag{Key: k, Value: v} }),
	}}
}

// ensure creates a resource unless an earlier pass has, and keeps its ID.
func ensure(id *string, create func() (*string, error)) error {
	if *id != "" {
		return nil
	}
	created, err := create()
	if err == nil {
		*id = *created
	}
	return err
}

// discard deletes a resource, if there is one, and forgets its ID. Someone else may have been quicker.
func discard(id *string, remove func() error) error {
	if *id == "" {
		return nil
	}
	err := remove()
	if refusal, ok := errors.AsType[smithy.APIError](err); err != nil && (!ok || !strings.Contains(refusal.ErrorCode(), "NotFound")) {
		return err
	}
	*id = ""
	return nil
}
