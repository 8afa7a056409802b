package cloud

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

const (
	// offerLife is short beside the days between EKS's releases.
	offerLife = 5 * time.Minute
	maxOffers = 200
)

// offers are what EKS has for every cluster of a region alike. Callers must not change them.
type offers struct {
	calendars *memo[offerKey, []types.ClusterVersionInformation]
	builds    *memo[offerKey, []types.AddonVersionInfo]
}

// offerKey has the principal, so that nobody gets an answer that IAM would have refused them.
type offerKey struct{ principal, region, addon string }

func newOffers() offers {
	return offers{
		calendars: newMemo[offerKey, []types.ClusterVersionInformation](maxOffers, offerLife),
		builds:    newMemo[offerKey, []types.AddonVersionInfo](maxOffers, offerLife),
	}
}

// AddonVersions lists every version of an add-on, for every Kubernetes version.
func (s *Session) AddonVersions(ctx context.Context, name string) ([]types.AddonVersionInfo, error) {
	return s.offers.builds.get(ctx, offerKey{s.Principal, s.config.Region, name}, func() ([]types.AddonVersionInfo, error) {
		return all(ctx, eks.NewDescribeAddonVersionsPaginator(s.EKS, &eks.DescribeAddonVersionsInput{AddonName: &name}),
			func(page *eks.DescribeAddonVersionsOutput) (versions []types.AddonVersionInfo) {
				for _, addon := range page.Addons {
					versions = append(versions, addon.AddonVersions...)
				}
				return versions
			})
	})
}

// Calendar lists the Kubernetes versions that EKS knows.
func (s *Session) Calendar(ctx context.Context) ([]types.ClusterVersionInformation, error) {
	return s.offers.calendars.get(ctx, offerKey{principal: s.Principal, region: s.config.Region}, func() ([]types.ClusterVersionInformation, error) {
		return all(ctx, eks.NewDescribeClusterVersionsPaginator(s.EKS, &eks.DescribeClusterVersionsInput{IncludeAll: aws.Bool(true)}),
			func(page *eks.DescribeClusterVersionsOutput) []types.ClusterVersionInformation {
				return page.ClusterVersions
			})
	})
}
