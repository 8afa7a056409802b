package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// Entry is an access entry with its policies.
type Entry struct {
	types.AccessEntry
	AccessPolicies []types.AssociatedAccessPolicy
}

// EntryPrincipals lists who has an access entry.
func (s *Session) EntryPrincipals(ctx context.Context, cluster string) ([]string, error) {
	return names(ctx, eks.NewListAccessEntriesPaginator(s.EKS, &eks.ListAccessEntriesInput{ClusterName: &cluster}),
		func(page *eks.ListAccessEntriesOutput) []string { return page.AccessEntries })
}

// Entry describes one principal's access entry.
func (s *Session) Entry(ctx context.Context, cluster, principal string) (*Entry, error) {
	out, err := s.EKS.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &cluster, PrincipalArn: &principal})
	if err != nil {
		return nil, err
	}
	pages := eks.NewListAssociatedAccessPoliciesPaginator(s.EKS, &eks.ListAssociatedAccessPoliciesInput{ClusterName: &cluster, PrincipalArn: &principal})
	policies, err := all(ctx, pages, func(page *eks.ListAssociatedAccessPoliciesOutput) []types.AssociatedAccessPolicy {
		return page.AssociatedAccessPolicies
	})
	return &Entry{*out.AccessEntry, policies}, err
}

// Entries describes all of a cluster's access entries.
func (s *Session) Entries(ctx context.Context, cluster string) ([]Entry, error) {
	return each(func() ([]string, error) { return s.EntryPrincipals(ctx, cluster) },
		func(principal string) (*Entry, error) { return s.Entry(ctx, cluster, principal) })
}

// PodIdentities describes the associations that a filter lists.
func (s *Session) PodIdentities(ctx context.Context, filter eks.ListPodIdentityAssociationsInput) ([]types.PodIdentityAssociation, error) {
	ids := func() ([]string, error) {
		return names(ctx, eks.NewListPodIdentityAssociationsPaginator(s.EKS, &filter), func(page *eks.ListPodIdentityAssociationsOutput) (ids []string) {
			for _, association := range page.Associations {
				ids = append(ids, aws.ToString(association.AssociationId))
			}
			return ids
		})
	}
	return each(ids, func(id string) (*types.PodIdentityAssociation, error) {
		out, err := s.EKS.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: filter.ClusterName, AssociationId: &id})
		if err != nil {
			return nil, err
		}
		return out.Association, nil
	})
}
