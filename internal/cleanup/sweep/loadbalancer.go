package sweep

import (
	"context"
	"errors"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxTagBatch is the most resources that one DescribeTags call accepts.
const maxTagBatch = 20

// tagReader returns the tags of resources, by ID.
type tagReader func(ctx context.Context, session *aws.Session, ids []string) (map[string]map[string]string, error)

// fillTags sets the tags of resources, which the ELB APIs neither list nor filter by. A resource that was deleted
// after the listing is left without tags.
func fillTags(ctx context.Context, session *aws.Session, resources []teardown.AWSResource, read tagReader) error {
	for batch := range slices.Chunk(resources, maxTagBatch) {
		var ids []string
		for _, resource := range batch {
			ids = append(ids, resource.ID)
		}
		tags, err := read(ctx, session, ids)
		if aws.IgnoreAnyNotFound(err) != nil {
			return err
		}
		for i := range batch {
			batch[i].Tags = tags[batch[i].ID]
			// One missing resource fails the call for the whole batch, so read each by itself.
			if err != nil && len(batch) > 1 {
				if err := fillTags(ctx, session, batch[i:i+1], read); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func readV2Tags(ctx context.Context, session *aws.Session, arns []string) (map[string]map[string]string, error) {
	out, err := session.ELBv2().DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: arns})
	if err != nil {
		return nil, err
	}
	byID := map[string]map[string]string{}
	for _, description := range out.TagDescriptions {
		tags := map[string]string{}
		for _, tag := range description.Tags {
			tags[awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
		}
		byID[awssdk.ToString(description.ResourceArn)] = tags
	}
	return byID, nil
}

func readClassicTags(ctx context.Context, session *aws.Session, names []string) (map[string]map[string]string, error) {
	out, err := session.ELB().DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: names})
	if err != nil {
		return nil, err
	}
	byID := map[string]map[string]string{}
	for _, description := range out.TagDescriptions {
		tags := map[string]string{}
		for _, tag := range description.Tags {
			tags[awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
		}
		byID[awssdk.ToString(description.LoadBalancerName)] = tags
	}
	return byID, nil
}

// listLoadBalancers returns every load balancer in the region, including classic ones.
func listLoadBalancers(ctx context.Context, session *aws.Session) ([]teardown.AWSResource, error) {
	pages := elbv2.NewDescribeLoadBalancersPaginator(session.ELBv2(), &elbv2.DescribeLoadBalancersInput{})
	v2, err := aws.AllPages(ctx, pages,
		func(page *elbv2.DescribeLoadBalancersOutput) (resources []teardown.AWSResource) {
			for _, b := range page.LoadBalancers {
				resources = append(resources, teardown.AWSResource{
					Kind: api.AWSLoadBalancer, ID: awssdk.ToString(b.LoadBalancerArn), Name: awssdk.ToString(b.DNSName),
					VPC: awssdk.ToString(b.VpcId),
				})
			}
			return resources
		})
	if err := errors.Join(err, fillTags(ctx, session, v2, readV2Tags)); err != nil {
		return nil, err
	}
	classicPages := elb.NewDescribeLoadBalancersPaginator(session.ELB(), &elb.DescribeLoadBalancersInput{})
	classic, err := aws.AllPages(ctx, classicPages,
		func(page *elb.DescribeLoadBalancersOutput) (resources []teardown.AWSResource) {
			for _, b := range page.LoadBalancerDescriptions {
				resources = append(resources, teardown.AWSResource{
					Kind: api.AWSLoadBalancer, ID: awssdk.ToString(b.LoadBalancerName),
					Name: awssdk.ToString(b.DNSName), VPC: awssdk.ToString(b.VPCId),
				})
			}
			return resources
		})
	err = errors.Join(err, fillTags(ctx, session, classic, readClassicTags))
	return append(v2, classic...), err
}

func listTargetGroups(ctx context.Context, session *aws.Session) ([]teardown.AWSResource, error) {
	pages := elbv2.NewDescribeTargetGroupsPaginator(session.ELBv2(), &elbv2.DescribeTargetGroupsInput{})
	groups, err := aws.AllPages(ctx, pages,
		func(page *elbv2.DescribeTargetGroupsOutput) (resources []teardown.AWSResource) {
			for _, g := range page.TargetGroups {
				resources = append(resources, teardown.AWSResource{
					Kind: api.AWSTargetGroup, ID: awssdk.ToString(g.TargetGroupArn),
				})
			}
			return resources
		})
	return groups, errors.Join(err, fillTags(ctx, session, groups, readV2Tags))
}

// refreshELBResources is Refresh for load balancers and target groups, and assumes that their tags are unchanged. It
// makes one call for each, because one missing resource would fail a call for several.
func refreshELBResources(
	ctx context.Context, session *aws.Session, resources []teardown.AWSResource,
) (fresh []teardown.AWSResource, err error) {
	v2 := session.ELBv2()
	classic := session.ELB()
	for _, resource := range resources {
		switch id := []string{resource.ID}; {
		case resource.Kind == api.AWSTargetGroup:
			_, err = v2.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{TargetGroupArns: id})
		case resource.Kind != api.AWSLoadBalancer:
			continue
		case resource.IsClassic():
			_, err = classic.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerNames: id})
		default:
			_, err = v2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{LoadBalancerArns: id})
		}
		if err == nil {
			fresh = append(fresh, resource)
		} else if !aws.IsAnyNotFound(err) {
			return nil, err
		}
	}
	return fresh, nil
}

// HasDeletionProtection reports whether a load balancer has deletion protection. Classic ones never do.
func HasDeletionProtection(ctx context.Context, session *aws.Session, balancer teardown.AWSResource) (bool, error) {
	if balancer.IsClassic() {
		return false, nil
	}
	input := &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &balancer.ID}
	out, err := session.ELBv2().DescribeLoadBalancerAttributes(ctx, input)
	if aws.IsAnyNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for _, attribute := range out.Attributes {
		if awssdk.ToString(attribute.Key) == "deletion_protection.enabled" {
			return strings.EqualFold(awssdk.ToString(attribute.Value), "true"), nil
		}
	}
	return false, nil
}

func deleteLoadBalancer(ctx context.Context, session *aws.Session, balancer teardown.AWSResource) error {
	if balancer.IsClassic() {
		_, err := session.ELB().DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &balancer.ID})
		return err
	}
	_, err := session.ELBv2().DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &balancer.ID})
	return err
}
