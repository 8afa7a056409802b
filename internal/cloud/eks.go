package cloud

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// IsNotFound is true only where EKS says that the thing is absent.
func IsNotFound(err error) bool {
	if _, ok := errors.AsType[*types.ResourceNotFoundException](err); ok {
		return true
	}
	client, ok := errors.AsType[*types.ClientException](err)
	return ok && strings.Contains(client.ErrorMessage(), "No cluster found for name")
}

// IsAlreadyThere tells the 409 for a name that is taken from the one for a busy resource.
func IsAlreadyThere(err error) bool {
	inUse, ok := errors.AsType[*types.ResourceInUseException](err)
	return ok && alreadyThere.MatchString(inUse.ErrorMessage())
}

var alreadyThere = regexp.MustCompile(`(?i)already (exists|in use)`)

type pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// all reads every page of a list.
func all[Page, Options, Item any](ctx context.Context, pages pager[Page, Options], items func(Page) []Item) ([]Item, error) {
	var list []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		list = append(list, items(page)...)
	}
	return list, nil
}

// names is all, sorted and without repeats.
func names[Page any](ctx context.Context, pages pager[Page, eks.Options], items func(Page) []string) ([]string, error) {
	listed, err := all(ctx, pages, items)
	slices.Sort(listed)
	return slices.Compact(listed), err
}

// each describes what a list names, less any that has been deleted since.
func each[Item any](list func() ([]string, error), describe func(string) (*Item, error)) ([]Item, error) {
	listed, err := list()
	if err != nil {
		return nil, err
	}
	var items []Item
	for _, name := range listed {
		item, err := describe(name)
		if IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		items = append(items, *item)
	}
	return items, nil
}

// Cluster describes a cluster.
func (s *Session) Cluster(ctx context.Context, name string) (*types.Cluster, error) {
	out, err := s.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if err != nil {
		return nil, err
	}
	return out.Cluster, nil
}

// ClusterNames lists the region's clusters.
func (s *Session) ClusterNames(ctx context.Context) ([]string, error) {
	return names(ctx, eks.NewListClustersPaginator(s.EKS, &eks.ListClustersInput{}),
		func(page *eks.ListClustersOutput) []string { return page.Clusters })
}

// NodeGroup describes a managed node group.
func (s *Session) NodeGroup(ctx context.Context, cluster, name string) (*types.Nodegroup, error) {
	out, err := s.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &cluster, NodegroupName: &name})
	if err != nil {
		return nil, err
	}
	return out.Nodegroup, nil
}

// NodeGroupNames lists a cluster's managed node groups.
func (s *Session) NodeGroupNames(ctx context.Context, cluster string) ([]string, error) {
	return names(ctx, eks.NewListNodegroupsPaginator(s.EKS, &eks.ListNodegroupsInput{ClusterName: &cluster}),
		func(page *eks.ListNodegroupsOutput) []string { return page.Nodegroups })
}

// NodeGroups describes all of a cluster's managed node groups.
func (s *Session) NodeGroups(ctx context.Context, cluster string) ([]types.Nodegroup, error) {
	return each(func() ([]string, error) { return s.NodeGroupNames(ctx, cluster) },
		func(name string) (*types.Nodegroup, error) { return s.NodeGroup(ctx, cluster, name) })
}

// Addon describes a managed add-on.
func (s *Session) Addon(ctx context.Context, cluster, name string) (*types.Addon, error) {
	out, err := s.EKS.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &cluster, AddonName: &name})
	if err != nil {
		return nil, err
	}
	return out.Addon, nil
}

// AddonNames lists a cluster's managed add-ons.
func (s *Session) AddonNames(ctx context.Context, cluster string) ([]string, error) {
	return names(ctx, eks.NewListAddonsPaginator(s.EKS, &eks.ListAddonsInput{ClusterName: &cluster}),
		func(page *eks.ListAddonsOutput) []string { return page.Addons })
}

// Addons describes all of a cluster's managed add-ons.
func (s *Session) Addons(ctx context.Context, cluster string) ([]types.Addon, error) {
	return each(func() ([]string, error) { return s.AddonNames(ctx, cluster) },
		func(name string) (*types.Addon, error) { return s.Addon(ctx, cluster, name) })
}

// Profile describes a Fargate profile.
func (s *Session) Profile(ctx context.Context, cluster, name string) (*types.FargateProfile, error) {
	out, err := s.EKS.DescribeFargateProfile(ctx, &eks.DescribeFargateProfileInput{ClusterName: &cluster, FargateProfileName: &name})
	if err != nil {
		return nil, err
	}
	return out.FargateProfile, nil
}

// Profiles describes all of a cluster's Fargate profiles.
func (s *Session) Profiles(ctx context.Context, cluster string) ([]types.FargateProfile, error) {
	list := func() ([]string, error) { return s.ProfileNames(ctx, cluster) }
	return each(list, func(name string) (*types.FargateProfile, error) { return s.Profile(ctx, cluster, name) })
}

// CapabilityNames lists a cluster's managed Argo CD, ACK and kro.
func (s *Session) CapabilityNames(ctx context.Context, cluster string) ([]string, error) {
	return names(ctx, eks.NewListCapabilitiesPaginator(s.EKS, &eks.ListCapabilitiesInput{ClusterName: &cluster}), func(page *eks.ListCapabilitiesOutput) (names []string) {
		for _, capability := range page.Capabilities {
			names = append(names, aws.ToString(capability.CapabilityName))
		}
		return names
	})
}
