package sweep

import (
	"cmp"
	"context"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// ec2Kind says how to list one kind of EC2 resource.
type ec2Kind struct {
	kind     api.AWSResourceKind
	idFilter string
	list     func(context.Context, *aws.Session, []types.Filter) ([]teardown.AWSResource, error)
}

var ec2Kinds = []ec2Kind{
	{api.AWSInstance, "instance-id", listInstances},
	{api.AWSNetworkInterface, "network-interface-id", listInterfaces},
	{api.AWSVolume, "volume-id", listVolumes},
	{api.AWSSecurityGroup, "group-id", listSecurityGroups},
}

// List returns the EC2 and Elastic Load Balancing resources that are tagged for a cluster. It reads the tags of every
// load balancer in the region, so use Refresh to poll.
func List(ctx context.Context, session *aws.Session, cluster string) ([]teardown.AWSResource, error) {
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
	return sortedUnique(slices.DeleteFunc(append(resources, balancers...), func(a teardown.AWSResource) bool {
		return !a.IsTaggedFor(cluster)
	})), nil
}

func sortedUnique(resources []teardown.AWSResource) []teardown.AWSResource {
	slices.SortFunc(resources, func(a, b teardown.AWSResource) int { return cmp.Compare(a.String(), b.String()) })
	return slices.CompactFunc(resources, func(a, b teardown.AWSResource) bool { return a.String() == b.String() })
}

// listTaggedVolumes returns the volumes that are tagged for a cluster.
func listTaggedVolumes(
	ctx context.Context, session *aws.Session, cluster string,
) (volumes []teardown.AWSResource, err error) {
	for _, search := range clusterTagFilters(cluster, api.AWSVolume) {
		found, err := listVolumes(ctx, session, search)
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, found...)
	}
	return sortedUnique(volumes), nil
}

// clusterTagFilters returns a separate filter for each tag that can name a cluster, because EC2 ANDs
// the filters of one call.
func clusterTagFilters(cluster string, kind api.AWSResourceKind) [][]types.Filter {
	searches := [][]types.Filter{aws.Filter("tag-key", teardown.ClusterTagKey(cluster))}
	for _, key := range teardown.ClusterNameTagKeys(kind) {
		searches = append(searches, aws.Filter("tag:"+key, cluster))
	}
	return searches
}

// Refresh reads resources again by ID, and drops those that no longer exist.
func Refresh(
	ctx context.Context, session *aws.Session, resources []teardown.AWSResource,
) ([]teardown.AWSResource, error) {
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
			found, err := kind.list(ctx, session, aws.Filter(kind.idFilter, batch...))
			if err != nil {
				return nil, err
			}
			fresh = append(fresh, found...)
		}
	}
	return fresh, nil
}

// Volumes describes the volumes with these IDs that exist.
func Volumes(ctx context.Context, session *aws.Session, ids []string) ([]teardown.AWSResource, error) {
	var volumes []teardown.AWSResource
	for _, id := range ids {
		volumes = append(volumes, teardown.AWSResource{Kind: api.AWSVolume, ID: id})
	}
	return Refresh(ctx, session, volumes)
}

// isManaged reports whether Auto Mode manages a resource. EC2 hides those unless a call sets IncludeManagedResources.
func isManaged(operator *types.OperatorResponse) bool {
	return operator != nil && awssdk.ToBool(operator.Managed)
}

func listInstances(ctx context.Context, session *aws.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	input := &ec2.DescribeInstancesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeInstancesPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeInstancesOutput) (resources []teardown.AWSResource) {
		for _, reservation := range page.Reservations {
			for _, i := range reservation.Instances {
				if state := i.State.Name; state != types.InstanceStateNameTerminated {
					resources = append(resources, teardown.AWSResource{
						Kind: api.AWSInstance, ID: awssdk.ToString(i.InstanceId), Tags: aws.TagMap(i.Tags),
						Deleting: state == types.InstanceStateNameShuttingDown, Managed: isManaged(i.Operator),
						Profile: awssdk.ToString(cmp.Or(i.IamInstanceProfile, &types.IamInstanceProfile{}).Arn),
					})
				}
			}
		}
		return resources
	})
}

func listInterfaces(ctx context.Context, session *aws.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeNetworkInterfacesPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeNetworkInterfacesOutput) (resources []teardown.AWSResource) {
		for _, i := range page.NetworkInterfaces {
			resources = append(resources, interfaceResource(i))
		}
		return resources
	})
}

func interfaceResource(i types.NetworkInterface) teardown.AWSResource {
	resource := teardown.AWSResource{
		Kind: api.AWSNetworkInterface, ID: awssdk.ToString(i.NetworkInterfaceId), Tags: aws.TagMap(i.TagSet),
		Managed: isManaged(i.Operator),
	}
	if i.Attachment != nil {
		resource.Instance = awssdk.ToString(i.Attachment.InstanceId)
	}
	return resource
}

func listVolumes(ctx context.Context, session *aws.Session, filters []types.Filter) ([]teardown.AWSResource, error) {
	input := &ec2.DescribeVolumesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeVolumesPaginator(session.EC2(), input)
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeVolumesOutput) (resources []teardown.AWSResource) {
		for _, v := range page.Volumes {
			resource := teardown.AWSResource{
				Kind: api.AWSVolume, ID: awssdk.ToString(v.VolumeId), Tags: aws.TagMap(v.Tags),
				Deleting: v.State == types.VolumeStateDeleting, Managed: isManaged(v.Operator),
			}
			for _, attachment := range v.Attachments {
				resource.Instance = awssdk.ToString(attachment.InstanceId)
			}
			if v.State != types.VolumeStateDeleted {
				resources = append(resources, resource)
			}
		}
		return resources
	})
}

func listSecurityGroups(
	ctx context.Context, session *aws.Session, filters []types.Filter,
) ([]teardown.AWSResource, error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(session.EC2(), &ec2.DescribeSecurityGroupsInput{Filters: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) (resources []teardown.AWSResource) {
		for _, g := range page.SecurityGroups {
			resources = append(resources, teardown.AWSResource{
				Kind: api.AWSSecurityGroup, ID: awssdk.ToString(g.GroupId), Name: awssdk.ToString(g.GroupName),
				Tags: aws.TagMap(g.Tags),
			})
		}
		return resources
	})
}

// sendDelete requests the deletion of one resource, and does not wait for it.
func sendDelete(ctx context.Context, session *aws.Session, resource teardown.AWSResource) (err error) {
	switch resource.Kind {
	case api.AWSInstance:
		_, err = session.EC2().TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{resource.ID}})
	case api.AWSNetworkInterface:
		_, err = session.EC2().
			DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &resource.ID})
	case api.AWSVolume:
		_, err = session.EC2().DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &resource.ID})
	case api.AWSSecurityGroup:
		_, err = session.EC2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &resource.ID})
	case api.AWSLoadBalancer:
		err = deleteLoadBalancer(ctx, session, resource)
	case api.AWSTargetGroup:
		_, err = session.ELBv2().DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &resource.ID})
	default:
		err = problem.New(problem.Failed, "eksflow cannot delete %v", resource)
	}
	return err
}
