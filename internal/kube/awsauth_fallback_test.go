package kube

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestFallbackLeftByACancelCountsAsItsRole(t *testing.T) {
	t.Parallel()
	role := api.AwsAuthMapping{
		RoleARN: ours, Username: "system:node:{{EC2PrivateDNSName}}", Groups: []string{"system:nodes"},
	}
	auth, err := new(Client).parseAWSAuth(&corev1.ConfigMap{})
	require.NoError(t, err)
	require.NoError(t, auth.AddFallback(role))
	require.Equal(t, []api.AwsAuthMapping{role}, auth.Mappings())

	require.NoError(t, auth.Set(role))
	require.Equal(t, []api.AwsAuthMapping{role}, auth.Mappings())

	require.NoError(t, auth.RestoreRole(role))
	require.NoError(t, auth.render())
	require.NotContains(t, auth.object.Data[mapUsers], ours)
	require.Contains(t, auth.object.Data[mapRoles], ours)
}
