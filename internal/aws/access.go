package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/workflows/api"
)

// AccessEntry is an access entry with its policies.
type AccessEntry struct {
	types.AccessEntry
	AccessPolicies []types.AssociatedAccessPolicy
}

// AccessEntryPrincipals lists the principals that have an access entry.
func (s *Session) AccessEntryPrincipals(ctx context.Context, cluster string) ([]string, error) {
	return sortedNames(ctx,
		eks.NewListAccessEntriesPaginator(s.EKS, &eks.ListAccessEntriesInput{ClusterName: &cluster}),
		func(page *eks.ListAccessEntriesOutput) []string { return page.AccessEntries })
}

// AccessEntry describes one principal's access entry.
func (s *Session) AccessEntry(ctx context.Context, cluster, principal string) (*AccessEntry, error) {
	out, err := s.EKS.DescribeAccessEntry(ctx,
		&eks.DescribeAccessEntryInput{ClusterName: &cluster, PrincipalArn: &principal})
	if err != nil {
		return nil, err
	}
	pages := eks.NewListAssociatedAccessPoliciesPaginator(s.EKS,
		&eks.ListAssociatedAccessPoliciesInput{ClusterName: &cluster, PrincipalArn: &principal})
	policies, err := AllPages(ctx, pages,
		func(page *eks.ListAssociatedAccessPoliciesOutput) []types.AssociatedAccessPolicy {
			return page.AssociatedAccessPolicies
		})
	return &AccessEntry{*out.AccessEntry, policies}, err
}

// AccessEntries describes all of a cluster's access entries.
func (s *Session) AccessEntries(ctx context.Context, cluster string) ([]AccessEntry, error) {
	return describeEach(func() ([]string, error) { return s.AccessEntryPrincipals(ctx, cluster) },
		func(principal string) (*AccessEntry, error) { return s.AccessEntry(ctx, cluster, principal) })
}

// CreateAccessEntry creates an access entry, without its policies.
func (s *Session) CreateAccessEntry(ctx context.Context, cluster string, entry api.AccessEntry, token *string) error {
	_, err := s.EKS.CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{
		ClusterName: &cluster, PrincipalArn: &entry.PrincipalARN, Type: nilIfEmpty(string(entry.Type)),
		Username: nilIfEmpty(entry.Username), KubernetesGroups: entry.KubernetesGroups,
		Tags: withOwnedTag(nil), ClientRequestToken: token,
	})
	return err
}

// UpdateAccessEntry sets an access entry's user name and groups.
func (s *Session) UpdateAccessEntry(ctx context.Context, cluster string, entry api.AccessEntry, token *string) error {
	_, err := s.EKS.UpdateAccessEntry(ctx, &eks.UpdateAccessEntryInput{
		ClusterName: &cluster, PrincipalArn: &entry.PrincipalARN,
		Username: nilIfEmpty(entry.Username), KubernetesGroups: entry.KubernetesGroups, ClientRequestToken: token,
	})
	return err
}

// DeleteAccessEntry deletes an access entry. It reads first, so that an entry that is gone gives IsNotFound without a
// write.
func (s *Session) DeleteAccessEntry(ctx context.Context, cluster, principal string) error {
	if _, err := s.EKS.DescribeAccessEntry(ctx,
		&eks.DescribeAccessEntryInput{ClusterName: &cluster, PrincipalArn: &principal}); err != nil {
		return err
	}
	_, err := s.EKS.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: &cluster, PrincipalArn: &principal})
	return err
}

// AssociateAccessPolicy adds a policy to an access entry, or changes its scope.
func (s *Session) AssociateAccessPolicy(ctx context.Context, cluster, principal string, policy api.AccessPolicy) error {
	scope := &types.AccessScope{Type: policy.AccessScope.Type}
	if len(policy.AccessScope.Namespaces) > 0 {
		scope.Namespaces = policy.AccessScope.Namespaces
	}
	_, err := s.EKS.AssociateAccessPolicy(ctx, &eks.AssociateAccessPolicyInput{
		ClusterName: &cluster, PrincipalArn: &principal, PolicyArn: &policy.PolicyARN, AccessScope: scope,
	})
	return err
}

// DisassociateAccessPolicy removes a policy from an access entry, if it has it.
func (s *Session) DisassociateAccessPolicy(ctx context.Context, cluster, principal, policyARN string) error {
	_, err := s.EKS.DisassociateAccessPolicy(ctx,
		&eks.DisassociateAccessPolicyInput{ClusterName: &cluster, PrincipalArn: &principal, PolicyArn: &policyARN})
	return IgnoreNotFound(err)
}

// PodIdentities describes the pod identity associations that match a filter.
func (s *Session) PodIdentities(
	ctx context.Context, filter eks.ListPodIdentityAssociationsInput,
) ([]types.PodIdentityAssociation, error) {
	ids := func() ([]string, error) {
		return sortedNames(ctx, eks.NewListPodIdentityAssociationsPaginator(s.EKS, &filter),
			func(page *eks.ListPodIdentityAssociationsOutput) (ids []string) {
				for _, association := range page.Associations {
					ids = append(ids, aws.ToString(association.AssociationId))
				}
				return ids
			})
	}
	return describeEach(ids, func(id string) (*types.PodIdentityAssociation, error) {
		out, err := s.EKS.DescribePodIdentityAssociation(ctx,
			&eks.DescribePodIdentityAssociationInput{ClusterName: filter.ClusterName, AssociationId: &id})
		if err != nil {
			return nil, err
		}
		return out.Association, nil
	})
}

// CreatePodIdentity creates a pod identity association.
func (s *Session) CreatePodIdentity(
	ctx context.Context, cluster string, identity api.PodIdentity, token *string,
) error {
	_, err := s.EKS.CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
		ClusterName: &cluster, Namespace: &identity.Namespace, ServiceAccount: &identity.ServiceAccount,
		RoleArn: &identity.RoleARN, TargetRoleArn: nilIfEmpty(identity.TargetRoleARN),
		Tags: withOwnedTag(nil), ClientRequestToken: token,
	})
	return err
}

// UpdatePodIdentity sets the roles of a pod identity association.
func (s *Session) UpdatePodIdentity(
	ctx context.Context, cluster, id string, identity api.PodIdentity, token *string,
) error {
	_, err := s.EKS.UpdatePodIdentityAssociation(ctx, &eks.UpdatePodIdentityAssociationInput{
		ClusterName: &cluster, AssociationId: &id,
		RoleArn: &identity.RoleARN, TargetRoleArn: nilIfEmpty(identity.TargetRoleARN), ClientRequestToken: token,
	})
	return err
}

// DeletePodIdentity deletes a pod identity association. It reads first, so that an association that is gone gives
// IsNotFound without a write.
func (s *Session) DeletePodIdentity(ctx context.Context, cluster, id string) error {
	if _, err := s.EKS.DescribePodIdentityAssociation(ctx,
		&eks.DescribePodIdentityAssociationInput{ClusterName: &cluster, AssociationId: &id}); err != nil {
		return err
	}
	_, err := s.EKS.DeletePodIdentityAssociation(ctx,
		&eks.DeletePodIdentityAssociationInput{ClusterName: &cluster, AssociationId: &id})
	return err
}
