package cloud

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/plan"
)

func tagsOf(tags []types.Tag) map[string]string {
	byKey := map[string]string{}
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

// ec2Kind is how to list one kind of asset in EC2.
type ec2Kind struct {
	kind     plan.AssetKind
	idFilter string
	list     func(*Session, context.Context, []types.Filter) ([]plan.Asset, error)
}

var ec2Kinds = []ec2Kind{
	{plan.Instance, "instance-id", (*Session).instances},
	{plan.Interface, "network-interface-id", (*Session).interfaces},
	{plan.Volume, "volume-id", (*Session).volumes},
	{plan.SecurityGroup, "group-id", (*Session).securityGroups},
}

// Assets lists whatever in EC2 and Elastic Load Balancing is tagged for a cluster.
// It reads the tags of every load balancer in the region, so a wait polls with Refresh instead.
func (s *Session) Assets(ctx context.Context, cluster string) ([]plan.Asset, error) {
	balancers, err := s.loadBalancers(ctx)
	if err != nil {
		return nil, err
	}
	assets, err := s.targetGroups(ctx)
	if err != nil {
		return nil, err
	}
	for _, kind := range ec2Kinds {
		for _, search := range searchesFor(cluster, kind.kind) {
			found, err := kind.list(s, ctx, search)
			if err != nil {
				return nil, err
			}
			assets = append(assets, found...)
		}
	}
	return distinctAssets(slices.DeleteFunc(append(assets, balancers...), func(a plan.Asset) bool { return !a.Of(cluster) })), nil
}

func distinctAssets(assets []plan.Asset) []plan.Asset {
	slices.SortFunc(assets, func(a, b plan.Asset) int { return cmp.Compare(a.String(), b.String()) })
	return slices.CompactFunc(assets, func(a, b plan.Asset) bool { return a.String() == b.String() })
}

// TaggedVolumes lists the volumes that are tagged for a cluster.
func (s *Session) TaggedVolumes(ctx context.Context, cluster string) (volumes []plan.Asset, err error) {
	for _, search := range searchesFor(cluster, plan.Volume) {
		found, err := s.volumes(ctx, search)
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, found...)
	}
	return distinctAssets(volumes), nil
}

// searchesFor returns a filter for each tag that can name a cluster, since EC2 wants all of a call's filters to match.
func searchesFor(cluster string, kind plan.AssetKind) [][]types.Filter {
	searches := [][]types.Filter{filter("tag-key", plan.SharedTag(cluster))}
	for _, key := range plan.NamingTags(kind) {
		searches = append(searches, filter("tag:"+key, cluster))
	}
	return searches
}

// Refresh reads assets again by their IDs, and leaves out those that are gone.
func (s *Session) Refresh(ctx context.Context, assets []plan.Asset) ([]plan.Asset, error) {
	fresh, err := s.refreshBalancing(ctx, assets)
	if err != nil {
		return nil, err
	}
	for _, kind := range ec2Kinds {
		var ids []string
		for _, asset := range assets {
			if asset.Kind == kind.kind {
				ids = append(ids, asset.ID)
			}
		}
		for some := range slices.Chunk(ids, 100) {
			found, err := kind.list(s, ctx, filter(kind.idFilter, some...))
			if err != nil {
				return nil, err
			}
			fresh = append(fresh, found...)
		}
	}
	return fresh, nil
}

// Volumes describes those of the IDs that exist.
func (s *Session) Volumes(ctx context.Context, ids []string) ([]plan.Asset, error) {
	var volumes []plan.Asset
	for _, id := range ids {
		volumes = append(volumes, plan.Asset{Kind: plan.Volume, ID: id})
	}
	return s.Refresh(ctx, volumes)
}

func (s *Session) ec2() *ec2.Client { return ec2.NewFromConfig(s.config) }

// isManaged is true of what Auto Mode runs, which EC2 hides unless a call has IncludeManagedResources.
func isManaged(operator *types.OperatorResponse) bool {
	return operator != nil && aws.ToBool(operator.Managed)
}

func (s *Session) instances(ctx context.Context, filters []types.Filter) ([]plan.Asset, error) {
	input := &ec2.DescribeInstancesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeInstancesPaginator(s.ec2(), input)
	return all(ctx, pages, func(page *ec2.DescribeInstancesOutput) (assets []plan.Asset) {
		for _, reservation := range page.Reservations {
			for _, i := range reservation.Instances {
				if state := i.State.Name; state != types.InstanceStateNameTerminated {
					assets = append(assets, plan.Asset{
						Kind: plan.Instance, ID: aws.ToString(i.InstanceId), Tags: tagsOf(i.Tags),
						Going: state == types.InstanceStateNameShuttingDown, Managed: isManaged(i.Operator),
					})
				}
			}
		}
		return assets
	})
}

func (s *Session) interfaces(ctx context.Context, filters []types.Filter) ([]plan.Asset, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeNetworkInterfacesPaginator(s.ec2(), input)
	return all(ctx, pages, func(page *ec2.DescribeNetworkInterfacesOutput) (assets []plan.Asset) {
		for _, i := range page.NetworkInterfaces {
			asset := plan.Asset{
				Kind: plan.Interface, ID: aws.ToString(i.NetworkInterfaceId), Tags: tagsOf(i.TagSet),
				Managed: isManaged(i.Operator),
			}
			if i.Attachment != nil {
				asset.Instance = aws.ToString(i.Attachment.InstanceId)
			}
			assets = append(assets, asset)
		}
		return assets
	})
}

func (s *Session) volumes(ctx context.Context, filters []types.Filter) ([]plan.Asset, error) {
	input := &ec2.DescribeVolumesInput{Filters: filters, IncludeManagedResources: new(true)}
	pages := ec2.NewDescribeVolumesPaginator(s.ec2(), input)
	return all(ctx, pages, func(page *ec2.DescribeVolumesOutput) (assets []plan.Asset) {
		for _, v := range page.Volumes {
			asset := plan.Asset{
				Kind: plan.Volume, ID: aws.ToString(v.VolumeId), Tags: tagsOf(v.Tags),
				Going: v.State == types.VolumeStateDeleting, Managed: isManaged(v.Operator),
			}
			for _, attachment := range v.Attachments {
				asset.Instance = aws.ToString(attachment.InstanceId)
			}
			if v.State != types.VolumeStateDeleted {
				assets = append(assets, asset)
			}
		}
		return assets
	})
}

func (s *Session) securityGroups(ctx context.Context, filters []types.Filter) ([]plan.Asset, error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(s.ec2(), &ec2.DescribeSecurityGroupsInput{Filters: filters})
	return all(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) (assets []plan.Asset) {
		for _, g := range page.SecurityGroups {
			assets = append(assets, plan.Asset{
				Kind: plan.SecurityGroup, ID: aws.ToString(g.GroupId), Name: aws.ToString(g.GroupName), Tags: tagsOf(g.Tags),
			})
		}
		return assets
	})
}

// Tag sets one tag on something in EC2.
func (s *Session) Tag(ctx context.Context, id, key, value string) error {
	_, err := s.ec2().CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: []types.Tag{{Key: &key, Value: &value}}})
	return err
}

// DeleteAsset sends one delete. It does not wait.
func (s *Session) DeleteAsset(ctx context.Context, a plan.Asset) (err error) {
	switch a.Kind {
	case plan.Instance:
		_, err = s.ec2().TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{a.ID}})
	case plan.Interface:
		_, err = s.ec2().DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &a.ID})
	case plan.Volume:
		_, err = s.ec2().DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &a.ID})
	case plan.SecurityGroup:
		_, err = s.ec2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &a.ID})
	default:
		err = s.deleteBalancing(ctx, a)
	}
	return err
}
