package aws

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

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
	return sortedNames(ctx, eks.NewListAddonsPaginator(s.EKS, &eks.ListAddonsInput{ClusterName: &cluster}),
		func(page *eks.ListAddonsOutput) []string { return page.Addons })
}

// Addons describes all of a cluster's managed add-ons.
func (s *Session) Addons(ctx context.Context, cluster string) ([]types.Addon, error) {
	return describeEach(func() ([]string, error) { return s.AddonNames(ctx, cluster) },
		func(name string) (*types.Addon, error) { return s.Addon(ctx, cluster, name) })
}

// CreateAddon starts installing a managed add-on.
func (s *Session) CreateAddon(ctx context.Context, cluster string, addon api.Addon, token *string) error {
	_, err := s.EKS.CreateAddon(ctx, &eks.CreateAddonInput{
		ClusterName: &cluster, AddonName: &addon.Name, AddonVersion: &addon.Version, ClientRequestToken: token,
		ConfigurationValues:   nilIfEmpty(spec.AddonConfiguration(addon.AddonSettings)),
		ServiceAccountRoleArn: nilIfEmpty(addon.ServiceAccountRoleARN),
		ResolveConflicts:      addon.ResolveConflicts, Tags: addon.Tags,
		PodIdentityAssociations: addonIdentities(addon.AddonSettings),
	})
	return err
}

func addonIdentities(settings api.AddonSettings) []types.AddonPodIdentityAssociations {
	return spec.Reshape[[]types.AddonPodIdentityAssociations](settings.PodIdentityAssociations)
}

// UpdateAddon starts moving an add-on to a version. Settings that are not given keep their current values.
func (s *Session) UpdateAddon(
	ctx context.Context, cluster string, current *types.Addon, version string, settings api.AddonSettings,
	token *string,
) (*types.Update, error) {
	out, err := s.EKS.UpdateAddon(ctx, &eks.UpdateAddonInput{
		ClusterName: &cluster, AddonName: current.AddonName, AddonVersion: &version, ClientRequestToken: token,
		ResolveConflicts: cmp.Or(settings.ResolveConflicts, types.ResolveConflictsPreserve),
		// EKS does not promise to keep what an update leaves out.
		ServiceAccountRoleArn: cmp.Or(nilIfEmpty(settings.ServiceAccountRoleARN), current.ServiceAccountRoleArn),
		ConfigurationValues:   cmp.Or(nilIfEmpty(spec.AddonConfiguration(settings)), current.ConfigurationValues),
		// It does for these, and an empty list deletes them.
		PodIdentityAssociations: addonIdentities(settings),
	})
	if err != nil {
		return nil, err
	}
	return out.Update, nil
}

// AddonVersions lists every version of an add-on, for every Kubernetes version. The result is cached, and must not be
// modified.
func (s *Session) AddonVersions(ctx context.Context, name string) ([]types.AddonVersionInfo, error) {
	return getOrLoad(ctx, s.versions, s.versionsKey("addon", name),
		func(ctx context.Context) ([]types.AddonVersionInfo, error) {
			return AllPages(ctx,
				eks.NewDescribeAddonVersionsPaginator(s.EKS, &eks.DescribeAddonVersionsInput{AddonName: &name}),
				func(page *eks.DescribeAddonVersionsOutput) (versions []types.AddonVersionInfo) {
					for _, addon := range page.Addons {
						versions = append(versions, addon.AddonVersions...)
					}
					return versions
				})
		})
}

// AddonSchema returns the JSON schema of one version's configuration values. It is empty if EKS has none.
func (s *Session) AddonSchema(ctx context.Context, name, version string) (string, error) {
	out, err := s.EKS.DescribeAddonConfiguration(ctx,
		&eks.DescribeAddonConfigurationInput{AddonName: &name, AddonVersion: &version})
	if isNoAddonSchema(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return aws.ToString(out.ConfigurationSchema), nil
}
