package controllers

import (
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"
)

// awsClients holds one controller's clients for moto.
type awsClients struct {
	ec2   *ec2.Client
	elb   *elb.Client
	elbv2 *elbv2.Client
	// network is the cluster's, or the default VPC once loadNetwork has found it.
	network Network
}

func newAWSClients(c Cluster) *awsClients {
	config := c.Moto.Config(c.Account, c.Region)
	return &awsClients{
		ec2: ec2.NewFromConfig(config), elb: elb.NewFromConfig(config), elbv2: elbv2.NewFromConfig(config),
		network: c.Network,
	}
}

type tags map[string]string

func convertTags[T any](t tags, tag func(key, value *string) T) (out []T) {
	for key, value := range t {
		out = append(out, tag(&key, &value))
	}
	return out
}

func (t tags) specificationFor(kind ec2types.ResourceType) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{{
		ResourceType: kind, Tags: convertTags(t, func(k, v *string) ec2types.Tag {
			return ec2types.Tag{Key: k, Value: v}
		}),
	}}
}

// ensureCreated creates a resource unless its ID is already set, and stores the ID.
func ensureCreated(id *string, create func() (*string, error)) error {
	if *id != "" {
		return nil
	}
	created, err := create()
	if err == nil {
		*id = *created
	}
	return err
}

// ensureDeleted deletes a resource if its ID is set, and clears the ID. A resource that is already gone is not an
// error.
func ensureDeleted(id *string, remove func() error) error {
	if *id == "" {
		return nil
	}
	err := remove()
	if apiErr, ok := errors.AsType[smithy.APIError](err); err != nil &&
		(!ok || !strings.Contains(apiErr.ErrorCode(), "NotFound")) {
		return err
	}
	*id = ""
	return nil
}
