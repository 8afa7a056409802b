package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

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
	return sortedNames(ctx, eks.NewListClustersPaginator(s.EKS, &eks.ListClustersInput{}),
		func(page *eks.ListClustersOutput) []string { return page.Clusters })
}

// CreateCluster starts creating a cluster.
func (s *Session) CreateCluster(
	ctx context.Context, name string, version api.Version, settings api.ClusterSettings, token *string,
) error {
	in := spec.Reshape[eks.CreateClusterInput](settings)
	in.Name = &name
	in.Version = new(version.String())
	in.Tags = withOwnedTag(settings.Tags)
	in.ClientRequestToken = token
	_, err := s.EKS.CreateCluster(ctx, &in)
	return err
}

// UpdateClusterVersion starts moving the control plane to a version. Force overrides upgrade insights.
func (s *Session) UpdateClusterVersion(
	ctx context.Context, name, version string, force bool, token *string,
) (*types.Update, error) {
	out, err := s.EKS.UpdateClusterVersion(ctx,
		&eks.UpdateClusterVersionInput{Name: &name, Version: &version, Force: force, ClientRequestToken: token})
	if err != nil {
		return nil, err
	}
	return out.Update, nil
}

// UpdateClusterSettings starts an update of the one kind of setting that is given. It returns nil if EKS says that the
// cluster already has it, as when the description lags an update or spells the setting differently.
func (s *Session) UpdateClusterSettings(
	ctx context.Context, name string, settings api.ClusterSettings, token *string,
) (*types.Update, error) {
	if len(settings.EncryptionConfig) > 0 {
		return s.associateEncryption(ctx, name, settings, token)
	}
	in := spec.Reshape[eks.UpdateClusterConfigInput](settings)
	in.Name = &name
	in.ClientRequestToken = token
	out, err := s.EKS.UpdateClusterConfig(ctx, &in)
	if isNoChange(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return out.Update, nil
}

func (s *Session) associateEncryption(
	ctx context.Context, name string, settings api.ClusterSettings, token *string,
) (*types.Update, error) {
	in := spec.Reshape[eks.AssociateEncryptionConfigInput](settings)
	in.ClusterName = &name
	in.ClientRequestToken = token
	out, err := s.EKS.AssociateEncryptionConfig(ctx, &in)
	if err != nil {
		return nil, err
	}
	return out.Update, nil
}

// SettingsUpdateTypes returns the types that EKS may give the update that UpdateClusterSettings starts.
func SettingsUpdateTypes(s api.ClusterSettings) []types.UpdateType {
	switch {
	case len(s.EncryptionConfig) > 0:
		return []types.UpdateType{types.UpdateTypeAssociateEncryptionConfig}
	case len(s.Logging.ClusterLogging) > 0:
		return []types.UpdateType{types.UpdateTypeLoggingUpdate}
	case s.DeletionProtection != nil:
		return []types.UpdateType{types.UpdateTypeDeletionProtectionUpdate}
	case s.UpgradePolicy.SupportType != "":
		return []types.UpdateType{types.UpdateTypeUpgradePolicyUpdate}
	case s.AccessConfig.AuthenticationMode != "":
		return []types.UpdateType{types.UpdateTypeAccessConfigUpdate}
	case s.ComputeConfig.Enabled != nil:
		return []types.UpdateType{types.UpdateTypeAutoModeUpdate}
	}
	return []types.UpdateType{types.UpdateTypeVpcConfigUpdate, types.UpdateTypeEndpointAccessUpdate}
}

// CapabilityNames lists a cluster's capabilities: managed Argo CD, ACK and kro.
func (s *Session) CapabilityNames(ctx context.Context, cluster string) ([]string, error) {
	return sortedNames(ctx, eks.NewListCapabilitiesPaginator(s.EKS, &eks.ListCapabilitiesInput{ClusterName: &cluster}),
		func(page *eks.ListCapabilitiesOutput) (names []string) {
			for _, capability := range page.Capabilities {
				names = append(names, aws.ToString(capability.CapabilityName))
			}
			return names
		})
}

// CapabilityStatus returns the status of a capability.
func (s *Session) CapabilityStatus(ctx context.Context, cluster, name string) (string, error) {
	out, err := s.EKS.DescribeCapability(ctx,
		&eks.DescribeCapabilityInput{ClusterName: &cluster, CapabilityName: &name})
	if err != nil {
		return "", err
	}
	return string(out.Capability.Status), nil
}

// DeleteResource starts deleting a cluster, or one of its capabilities, node groups, Fargate profiles or add-ons. With
// preserve, an add-on's objects stay in the cluster.
func (s *Session) DeleteResource(
	ctx context.Context, cluster string, resource api.Resource, preserve bool,
) (err error) {
	switch resource.Kind {
	case api.ResourceCluster:
		_, err = s.EKS.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &cluster})
	case api.ResourceCapability:
		_, err = s.EKS.DeleteCapability(ctx,
			&eks.DeleteCapabilityInput{ClusterName: &cluster, CapabilityName: &resource.Name})
	case api.ResourceNodeGroup:
		_, err = s.EKS.DeleteNodegroup(ctx,
			&eks.DeleteNodegroupInput{ClusterName: &cluster, NodegroupName: &resource.Name})
	case api.ResourceFargateProfile:
		_, err = s.EKS.DeleteFargateProfile(ctx,
			&eks.DeleteFargateProfileInput{ClusterName: &cluster, FargateProfileName: &resource.Name})
	case api.ResourceAddon:
		_, err = s.EKS.DeleteAddon(ctx,
			&eks.DeleteAddonInput{ClusterName: &cluster, AddonName: &resource.Name, Preserve: preserve})
	default:
		err = problem.New(problem.Failed, "eksflow cannot delete %s", resource)
	}
	return err
}

// ClusterVersions lists the Kubernetes versions that EKS knows. The result is cached, and must not be modified.
func (s *Session) ClusterVersions(ctx context.Context) ([]types.ClusterVersionInformation, error) {
	return getOrLoad(ctx, s.versions, s.versionsKey("cluster"),
		func(ctx context.Context) ([]types.ClusterVersionInformation, error) {
			pages := eks.NewDescribeClusterVersionsPaginator(s.EKS,
				&eks.DescribeClusterVersionsInput{IncludeAll: new(true)})
			return AllPages(ctx, pages,
				func(page *eks.DescribeClusterVersionsOutput) []types.ClusterVersionInformation {
					return page.ClusterVersions
				})
		})
}

// versionsKey returns a cache key that includes the principal, so that nobody gets a result that IAM would deny them.
func (s *Session) versionsKey(parts ...string) []string {
	return append([]string{s.Principal, s.config.Region}, parts...)
}
