package sweep

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
)

func tagMap(tags []types.Tag) map[string]string {
	byKey := map[string]string{}
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}

// ec2Kind says how to list one kind of EC2 resource.
type ec2Kind struct {
	kind     plan.AWSResourceKind
	idFilter string
	list     func(context.Context, *cloud.Session, []types.Filter) ([]teardown.AWSResource, error)
}

var ec2Kinds = []ec2Kind{
	{plan.AWSInstance, "instance-id", listInstances},
	{plan.AWSNetworkInterface, "network-interface-id", listInterfaces},
	{plan.AWSVolume, "volume-id", listVolumes},
	{plan.AWSSecurityGroup, "group-id", listSecurityGroups},
}

// List returns the EC2 and Elastic Load Balancing resources that are tagged for a cluster. It reads the tags of every
// load balancer in the region, so use Refresh to poll.
func List(ctx context.Context, session *cloud.Session, cluster string) ([]teardown.AWSResource, error) {
	balancers, err := listLoadBalancers(ctx, session)
	if err != nil {
		return nil, err
	}
	resources, err := listTargetGroups(ctx, session)
	if err != nil {
		return nil, err
	}
	for _, kind := range ec2Kinds {
		for _, search := range clusterTagFilters(cluster, kind.kind) {
			found, err := kind.list(ctx, session, search)
			if err != nil {
				return nil, err
			}
			resources = append(resources, found...)
		}
	}
	return sortedUnique(slices.DeleteFunc(append(resources, balancers...), func(a teardown.AWSResource) bool { return !a.IsTaggedFor(cluster) })), nil
}

func sortedUnique(resources []teardown.AWSResource) []teardown.AWSResource {
	slices.SortFunc(resources, func(a, b teardown.AWSResource) int { return cmp.Compare(a.String(), b.String()) })
	return slices.CompactFunc(resources, func(a, b teardown.AWSResource) bool { return a.String() == b.String() })
}

// listTaggedVolumes returns the volumes that are tagged for a cluster.
func listTaggedVolumes(ctx context.Context, session *cloud.Session, cluster string) (volumes []teardown.AWSResource, err error) {
	for _, search := range clusterTagFilters(cluster, plan.AWSVolume) {
		found, err := listVolumes(ctx, session, search)
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, found...)
	}
	return sortedUnique(volumes), nil
}

// clusterTagFilters returns a separate filter for each tag that can name a cluster, because EC2 ANDs the filters of one call.
func clusterTagFilters(cluster string, kind plan.AWSResourceKind) [][]types.Filter {
	searches := [][]types.Filter{cloud.Filter("tag-key", teardown.ClusterTagKey(cluster))}
	for _, key := range teardown.ClusterNameTagKeys(kind) {
		searches = append(searches, cloud.Filter("tag:"+key, cluster))
	}
	return searches
}

// Refresh reads resources again by ID, and drops those that no longer exist.
func Refresh(ctx context.Context, session *cloud.Session, resources []teardown.AWSResource) ([]teardown.AWSResource, error) {
	fresh, err := refreshELBResources(ctx, session, resources)
	if err != nil {
		return nil, err
	}
	for _, kind := range ec2Kinds {
		var ids []string
		for _, resource := range resources {
			if resource.Kind == kind.kind {
				ids = append(ids, resource.ID)
			}
		}
		for batch := range slices.Chunk(ids, 100) {
			found, err := kind.list(ctx, session, cloud.Filter(kind.idFilter, batch...))
			if err != nil {
				return nil, err
			}
			fresh = append(fresh, found...)
		}
	}
	return fresh, nil
}

// Volumes describes the volumes with these IDs that exist.
func Volumes(ctx context.Context, session *cloud.Session, ids []string) ([]teardown.AWSResource, error) {
	var volumes []teardown.AWSResource
	for _, id := range ids {
		volumes = append(volumes, teardown.AWSResource{Kind: plan.AWSVolume, ID: id})
	}
	return Refresh(ctx, session, volumes)
}

// isManaged reports whether Auto Mode manages a resource. EC2 hides those unless a call sets IncludeManagedResources.
func isManaged(operator *types.OperatorResponse) bool {
	return operator != nil && aws.ToBool(operator.Managed)
}

func listInstances(ctx context.Context, session *cloud.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	input := &ec2.DescribeInstancesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeInstancesPaginator(session.EC2(), input)
	return cloud.AllPages(ctx, pages, func(page *ec2.DescribeInstancesOutput) (resources []teardown.AWSResource) {
		for _, reservation := range page.Reservations {
			for _, i := range reservation.Instances {
				if state := i.State.Name; state != types.InstanceStateNameTerminated {
					resources = append(resources, teardown.AWSResource{
						Kind: plan.AWSInstance, ID: aws.ToString(i.InstanceId), Tags: tagMap(i.Tags),
						Deleting: state == types.InstanceStateNameShuttingDown, Managed: isManaged(i.Operator),
					})
				}
			}
		}
		return resources
	})
}

func listInterfaces(ctx context.Context, session *cloud.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeNetworkInterfacesPaginator(session.EC2(), input)
	return cloud.AllPages(ctx, pages, func(page *ec2.DescribeNetworkInterfacesOutput) (resources []teardown.AWSResource) {
		for _, i := range page.NetworkInterfaces {
			resource := teardown.AWSResource{
				Kind: plan.AWSNetworkInterface, ID: aws.ToString(i.NetworkInterfaceId), Tags: tagMap(i.TagSet),
				Managed: isManaged(i.Operator),
			}
			if i.Attachment != nil {
				resource.Instance = aws.ToString(i.Attachment.InstanceId)
			}
			resources = append(resources, resource)
		}
		return resources
	})
}

func listVolumes(ctx context.Context, session *cloud.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	input := &ec2.DescribeVolumesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeVolumesPaginator(session.EC2(), input)
	return cloud.AllPages(ctx, pages, func(page *ec2.DescribeVolumesOutput) (resources []teardown.AWSResource) {
		for _, v := range page.Volumes {
			resource := teardown.AWSResource{
				Kind: plan.AWSVolume, ID: aws.ToString(v.VolumeId), Tags: tagMap(v.Tags),
				Deleting: v.State == types.VolumeStateDeleting, Managed: isManaged(v.Operator),
			}
			for _, attachment := range v.Attachments {
				resource.Instance = aws.ToString(attachment.InstanceId)
			}
			if v.State != types.VolumeStateDeleted {
				resources = append(resources, resource)
			}
		}
		return resources
	})
}

func listSecurityGroups(ctx context.Context, session *cloud.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(session.EC2(), &ec2.DescribeSecurityGroupsInput{Filters: filters})
	return cloud.AllPages(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) (resources []teardown.AWSResource) {
		for _, g := range page.SecurityGroups {
			resources = append(resources, teardown.AWSResource{
				Kind: plan.AWSSecurityGroup, ID: aws.ToString(g.GroupId), Name: aws.ToString(g.GroupName), Tags: tagMap(g.Tags),
			})
		}
		return resources
	})
}

// sendDelete requests the deletion of one resource, and does not wait for it.
func sendDelete(ctx context.Context, session *cloud.Session, resource teardown.AWSResource) (err error) {
	switch resource.Kind {
	case plan.AWSInstance:
		_, err = session.EC2().TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{resource.ID}})
	case plan.AWSNetworkInterface:
		_, err = session.EC2().DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &resource.ID})
	case plan.AWSVolume:
		_, err = session.EC2().DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &resource.ID})
	case plan.AWSSecurityGroup:
		_, err = session.EC2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &resource.ID})
	case plan.AWSLoadBalancer:
		err = deleteLoadBalancer(ctx, session, resource)
	case plan.AWSTargetGroup:
		_, err = session.ELBv2().DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &resource.ID})
	default:
		err = problem.New(problem.Failed, "eksflow cannot delete %v", resource)
	}
	return err
}
