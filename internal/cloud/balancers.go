package cloud

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// tagged is how both generations of the API list tags.
type tagged struct {
	TagDescriptions []struct {
		ResourceArn, LoadBalancerName string
		Tags                          []struct{ Key, Value string }
	}
}

// IsGone is true of any service's words for a thing that does not exist.
func IsGone(err error) bool {
	reply, ok := errors.AsType[smithy.APIError](err)
	return ok && strings.Contains(reply.ErrorCode(), "NotFound")
}

// withTags fills in tags, which these APIs neither list nor filter by. What has gone meanwhile is left with none.
func withTags(assets []plan.Asset, describe func(ids []string) (any, error)) error {
	for some := range slices.Chunk(assets, 20) {
		var ids []string
		for _, asset := range some {
			ids = append(ids, asset.ID)
		}
		out, err := describe(ids)
		if IsGone(err) {
			for i := 0; i < len(some) && len(some) > 1; i++ {
				if err := withTags(some[i:i+1], describe); err != nil {
					return err
				}
			}
			continue
		}
		if err != nil {
			return err
		}
		for _, description := range spec.Reshape[tagged](out).TagDescriptions {
			if i := slices.Index(ids, description.ResourceArn+description.LoadBalancerName); i >= 0 {
				some[i].Tags = map[string]string{}
				for _, tag := range description.Tags {
					some[i].Tags[tag.Key] = tag.Value
				}
			}
		}
	}
	return nil
}

func (s *Session) withV2Tags(ctx context.Context, assets []plan.Asset) error {
	return withTags(assets, func(arns []string) (any, error) {
		return elbv2.NewFromConfig(s.config).DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: arns})
	})
}

func (s *Session) withClassicTags(ctx context.Context, assets []plan.Asset) error {
	return withTags(assets, func(names []string) (any, error) {
		return elb.NewFromConfig(s.config).DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: names})
	})
}

// loadBalancers lists all in the region, classic ones included.
func (s *Session) loadBalancers(ctx context.Context) ([]plan.Asset, error) {
	pages := elbv2.NewDescribeLoadBalancersPaginator(elbv2.NewFromConfig(s.config), &elbv2.DescribeLoadBalancersInput{})
	modern, err := all(ctx, pages, func(page *elbv2.DescribeLoadBalancersOutput) (assets []plan.Asset) {
		for _, b := range page.LoadBalancers {
			assets = append(assets, plan.Asset{
				Kind: plan.LoadBalancer, ID: aws.ToString(b.LoadBalancerArn), Name: aws.ToString(b.DNSName),
			})
		}
		return assets
	})
	if err := errors.Join(err, s.withV2Tags(ctx, modern)); err != nil {
		return nil, err
	}
	classicPages := elb.NewDescribeLoadBalancersPaginator(elb.NewFromConfig(s.config), &elb.DescribeLoadBalancersInput{})
	classic, err := all(ctx, classicPages, func(page *elb.DescribeLoadBalancersOutput) (assets []plan.Asset) {
		for _, b := range page.LoadBalancerDescriptions {
			assets = append(assets, plan.Asset{
				Kind: plan.LoadBalancer, ID: aws.ToString(b.LoadBalancerName), Name: aws.ToString(b.DNSName),
			})
		}
		return assets
	})
	err = errors.Join(err, s.withClassicTags(ctx, classic))
	return append(modern, classic...), err
}

// refreshBalancing is Refresh for load balancers and target groups, whose tags it takes to be the same.
// Each takes a call, since one that is gone would fail a call for several.
func (s *Session) refreshBalancing(ctx context.Context, assets []plan.Asset) (fresh []plan.Asset, err error) {
	modern, classic := elbv2.NewFromConfig(s.config), elb.NewFromConfig(s.config)
	for _, asset := range assets {
		switch id := []string{asset.ID}; {
		case asset.Kind == plan.TargetGroup:
			_, err = modern.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{TargetGroupArns: id})
		case asset.Kind != plan.LoadBalancer:
			continue
		case asset.IsClassic():
			_, err = classic.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerNames: id})
		default:
			_, err = modern.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{LoadBalancerArns: id})
		}
		if err == nil {
			fresh = append(fresh, asset)
		} else if !IsGone(err) {
			return nil, err
		}
	}
	return fresh, nil
}

// IsProtected reads a load balancer's deletion protection. A classic one has none.
func (s *Session) IsProtected(ctx context.Context, balancer plan.Asset) (bool, error) {
	if balancer.IsClassic() {
		return false, nil
	}
	input := &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &balancer.ID}
	out, err := elbv2.NewFromConfig(s.config).DescribeLoadBalancerAttributes(ctx, input)
	if IsGone(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for _, attribute := range out.Attributes {
		if aws.ToString(attribute.Key) == "deletion_protection.enabled" {
			return strings.EqualFold(aws.ToString(attribute.Value), "true"), nil
		}
	}
	return false, nil
}

func (s *Session) targetGroups(ctx context.Context) ([]plan.Asset, error) {
	pages := elbv2.NewDescribeTargetGroupsPaginator(elbv2.NewFromConfig(s.config), &elbv2.DescribeTargetGroupsInput{})
	groups, err := all(ctx, pages, func(page *elbv2.DescribeTargetGroupsOutput) (assets []plan.Asset) {
		for _, g := range page.TargetGroups {
			assets = append(assets, plan.Asset{Kind: plan.TargetGroup, ID: aws.ToString(g.TargetGroupArn)})
		}
		return assets
	})
	return groups, errors.Join(err, s.withV2Tags(ctx, groups))
}

func (s *Session) deleteBalancing(ctx context.Context, a plan.Asset) (err error) {
	switch {
	case a.Kind == plan.TargetGroup:
		_, err = elbv2.NewFromConfig(s.config).DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &a.ID})
	case !a.IsClassic():
		_, err = elbv2.NewFromConfig(s.config).DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &a.ID})
	default:
		_, err = elb.NewFromConfig(s.config).DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &a.ID})
	}
	return err
}
