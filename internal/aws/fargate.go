package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// FargateProfile describes a Fargate profile.
func (s *Session) FargateProfile(ctx context.Context, cluster, name string) (*types.FargateProfile, error) {
	out, err := s.EKS.DescribeFargateProfile(ctx,
		&eks.DescribeFargateProfileInput{ClusterName: &cluster, FargateProfileName: &name})
	if err != nil {
		return nil, err
	}
	return out.FargateProfile, nil
}

// FargateProfileNames lists a cluster's Fargate profiles. It returns none in a region that has no Fargate.
func (s *Session) FargateProfileNames(ctx context.Context, cluster string) ([]string, error) {
	found, err := sortedNames(ctx,
		eks.NewListFargateProfilesPaginator(s.EKS, &eks.ListFargateProfilesInput{ClusterName: &cluster}),
		func(page *eks.ListFargateProfilesOutput) []string { return page.FargateProfileNames })
	if isFargateUnavailable(s.config.Region, err) {
		return nil, nil
	}
	return found, err
}

// FargateProfiles describes all of a cluster's Fargate profiles.
func (s *Session) FargateProfiles(ctx context.Context, cluster string) ([]types.FargateProfile, error) {
	list := func() ([]string, error) { return s.FargateProfileNames(ctx, cluster) }
	return describeEach(list, func(name string) (*types.FargateProfile, error) {
		return s.FargateProfile(ctx, cluster, name)
	})
}

// CreateFargateProfile starts creating a Fargate profile.
func (s *Session) CreateFargateProfile(
	ctx context.Context, cluster string, profile api.FargateProfile, token *string,
) error {
	in := spec.Reshape[eks.CreateFargateProfileInput](profile)
	in.ClusterName = &cluster
	in.FargateProfileName = &profile.Name
	in.ClientRequestToken = token
	_, err := s.EKS.CreateFargateProfile(ctx, &in)
	return err
}
