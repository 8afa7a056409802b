package awsauth_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/deploy/awsauth"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	nodeRole = "arn:aws:iam::111111111111:role/nodes"
	opsRole  = "arn:aws:iam::111111111111:role/ops"
)

// newClient returns a client for a cluster whose aws-auth maps nodeRole.
func newClient(t *testing.T) (context.Context, *kube.Client) {
	c := steptest.New(t)
	c.Put("configmaps/aws-auth", corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "aws-auth", ResourceVersion: "1"},
		Data:       map[string]string{"mapRoles": "- rolearn: " + nodeRole + "\n  username: node\n"},
	})
	ctx := awstest.WriteContext(t, guard.Approval{})
	client, err := c.Attempt().Kube(ctx)
	require.NoError(t, err)
	return ctx, client
}

func TestOnlyNewMappingsAreRecordedAndRemovalKeepsTheOthers(t *testing.T) {
	ctx, client := newClient(t)
	recorded := func() []string {
		record, err := inventory.NewStore(client).Get(ctx, inventory.AWSAuthID)
		require.NoError(t, err)
		return record.Mappings
	}
	find := func(role string) *api.AwsAuthMapping {
		mapping, err := awsauth.Find(ctx, client, role)
		require.NoError(t, err)
		return mapping
	}
	mappings := []api.AwsAuthMapping{{RoleARN: nodeRole, Username: "renamed"}, {RoleARN: opsRole, Username: "ops"}}
	steptest.RequireWaiting(t, awsauth.Merge(ctx, client, mappings), "aws-auth")
	require.NoError(t, awsauth.Merge(ctx, client, mappings))
	require.Equal(t, []string{opsRole}, recorded())

	steptest.RequireWaiting(t, awsauth.Remove(ctx, client, []string{opsRole}), "aws-auth")
	require.NoError(t, awsauth.Remove(ctx, client, []string{opsRole}))
	require.Empty(t, recorded())
	require.Nil(t, find(opsRole))
	require.Equal(t, "renamed", find(nodeRole).Username)
}

func TestMigrationIsRefusedIfItLocksAPrincipalOut(t *testing.T) {
	ctx, client := newClient(t)
	require.ErrorContains(t,
		awsauth.CheckMigration(ctx, client, plan.DisableAwsAuthIntent{}, []string{opsRole}), nodeRole)
	require.NoError(t, awsauth.CheckMigration(ctx, client, plan.DisableAwsAuthIntent{}, []string{nodeRole}))
	require.NoError(t, awsauth.CheckMigration(ctx, client, plan.DisableAwsAuthIntent{Leaving: []string{nodeRole}}, nil))
}
