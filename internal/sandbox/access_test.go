package sandbox_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/sandbox/access"
)

func TestAccessEntriesDecideLogins(t *testing.T) {
	ctx := t.Context()
	name := new(sharedCluster)
	role := new("arn:aws:iam::123456789012:role/team/entry")
	client := login(t, sharedCluster, loginToken(t, assumeRole(t, *role), sharedCluster, "60"))
	in := eks.CreateAccessEntryInput{
		ClusterName: name, PrincipalArn: role, KubernetesGroups: []string{"system:masters"},
		Tags: map[string]string{"a": "1", "b": "2"},
	}
	_, err := eksClient().CreateAccessEntry(ctx, &in)
	requireAPIError(t, err, invalidParameter, "system:")
	in.KubernetesGroups = nil
	created := must(eksClient().CreateAccessEntry(ctx, &in))(t).AccessEntry
	in.ClientRequestToken = nil // the SDK has filled it in
	_, err = eksClient().CreateAccessEntry(ctx, &in)
	requireAPIError(t, err, inUse, "already in use")
	require.True(t, apierrors.IsForbidden(listPods(ctx, client)))

	must(eksClient().AssociateAccessPolicy(ctx, &eks.AssociateAccessPolicyInput{
		ClusterName: name, PrincipalArn: role, PolicyArn: new(access.ViewPolicy),
		AccessScope: &types.AccessScope{Type: "cluster"},
	}))(t)
	updated := must(eksClient().UpdateAccessEntry(ctx,
		&eks.UpdateAccessEntryInput{ClusterName: name, PrincipalArn: role, Username: new("entry")}))(t)
	require.Equal(t, "entry", *updated.AccessEntry.Username)
	require.NoError(t, listPods(ctx, client))
	require.Len(t, must(eksClient().ListAssociatedAccessPolicies(ctx,
		&eks.ListAssociatedAccessPoliciesInput{ClusterName: name, PrincipalArn: role}))(t).AssociatedAccessPolicies, 1)
	must(eksClient().
		DisassociateAccessPolicy(ctx,
			&eks.DisassociateAccessPolicyInput{
				ClusterName: name, PrincipalArn: role, PolicyArn: new(access.ViewPolicy),
			}))(t)
	require.True(t, apierrors.IsForbidden(listPods(ctx, client)))

	must(eksClient().TagResource(ctx,
		&eks.TagResourceInput{ResourceArn: created.AccessEntryArn, Tags: map[string]string{"c": "3"}}))(t)
	must(eksClient().UntagResource(ctx,
		&eks.UntagResourceInput{ResourceArn: created.AccessEntryArn, TagKeys: []string{"a", "b"}}))(t)
	require.Equal(t, map[string]string{"c": "3"},
		must(eksClient().
			ListTagsForResource(ctx, &eks.ListTagsForResourceInput{ResourceArn: created.AccessEntryArn}))(t).Tags)

	must(eksClient().DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: name, PrincipalArn: role}))(t)
	require.True(t, apierrors.IsUnauthorized(listPods(ctx, client)))
}

func TestAServiceAccountHasOnePodIdentity(t *testing.T) {
	ctx, name := t.Context(), new(sharedCluster)
	in := eks.CreatePodIdentityAssociationInput{
		ClusterName: name, Namespace: new("shop"), ServiceAccount: new("web"), RoleArn: new(roleARN),
	}
	id := must(eksClient().CreatePodIdentityAssociation(ctx, &in))(t).Association.AssociationId
	in.ClientRequestToken = nil
	_, err := eksClient().CreatePodIdentityAssociation(ctx, &in)
	requireAPIError(t, err, inUse, *id)
	for namespace, want := range map[string]int{"shop": 1, "other": 0} {
		require.Len(t, must(eksClient().ListPodIdentityAssociations(ctx,
			&eks.ListPodIdentityAssociationsInput{ClusterName: name, Namespace: &namespace}))(t).Associations, want)
	}
	must(eksClient().UpdatePodIdentityAssociation(ctx,
		&eks.UpdatePodIdentityAssociationInput{ClusterName: name, AssociationId: id, RoleArn: new(roleARN + "2")}))(t)
	require.Equal(t, roleARN+"2",
		*must(eksClient().DeletePodIdentityAssociation(ctx,
			&eks.DeletePodIdentityAssociationInput{ClusterName: name, AssociationId: id}))(t).Association.RoleArn)
	_, err = eksClient().DescribePodIdentityAssociation(ctx,
		&eks.DescribePodIdentityAssociationInput{ClusterName: name, AssociationId: id})
	requireAPIError(t, err, notFound, *id)
}
