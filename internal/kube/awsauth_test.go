package kube

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	ours   = "arn:aws:iam::123456789012:role/ours"
	theirs = "arn:aws:iam::123456789012:role/theirs"

	sharedGroups = "- {rolearn: '" + ours + "', groups: &admins [a, b]}\n- {rolearn: '" + theirs +
		"', groups: *admins}\n"
	sharedLine = "- &node {rolearn: '" + ours + "', username: node}\n- {<<: *node, rolearn: '" + theirs + "'}\n"
)

func otherMappings(a *AWSAuth) []api.AwsAuthMapping {
	return append([]api.AwsAuthMapping{}, slices.DeleteFunc(a.Mappings(), func(m api.AwsAuthMapping) bool {
		return spec.MappingARN(m) == ours || spec.MappingARN(m) == ""
	})...)
}

// An edit may be refused, but must never change any other mapping.
func FuzzAWSAuth(f *testing.F) {
	for _, seed := range []string{
		"", "[]", "# nobody\n", "rolearn: a", "- \n- {}", sharedGroups, sharedLine,
		"- &a {rolearn: '" + ours + "'}\n- *a",
		"# Nodes\n- rolearn: " + theirs +
			"\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n    - system:nodes # all\n- rolearn: " + ours +
			"\n",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, remove bool) {
		var client Client
		auth, err := client.parseAWSAuth(&corev1.ConfigMap{Data: map[string]string{mapRoles: text}})
		if err != nil {
			return
		}
		before := otherMappings(auth)
		if remove {
			auth.Remove(ours)
		} else {
			require.NoError(t, auth.Set(api.AwsAuthMapping{RoleARN: ours, Username: "new", Groups: []string{"new"}}))
		}
		if err := auth.render(); err != nil {
			require.NotContains(t, []string{sharedGroups, sharedLine}, text, err)
			return
		}
		after, err := client.parseAWSAuth(auth.object)
		require.NoError(t, err, auth.object.Data[mapRoles])
		require.Equal(t, before, otherMappings(after))
		if remove {
			require.Nil(t, after.Find(ours))
		} else {
			require.Equal(t, "new", after.Find(ours).Username)
		}
	})
}

func TestSavingAWSAuthKeepsAnEditMadeMeanwhile(t *testing.T) {
	t.Parallel()
	const name = "ConfigMap kube-system/aws-auth"
	cluster := kubetest.New(t)
	client := connect(t, cluster, guard.Approval{})
	edit := func() *AWSAuth {
		auth, err := client.GetAWSAuth(t.Context())
		require.NoError(t, err)
		require.NoError(t, auth.Set(api.AwsAuthMapping{RoleARN: ours, Username: "ours"}))
		return auth
	}

	stale := edit()
	cluster.Add(`{kind: ConfigMap, metadata: {namespace: kube-system, name: aws-auth}, data: {mapRoles: ` +
		`"# Admins\n- rolearn: ` + theirs + `\n"}}`)
	requireWaiting(t, stale.Save(t.Context()), "aws-auth")
	require.Empty(t, cluster.Writes())

	requireWaiting(t, edit().Save(t.Context()), "aws-auth")
	require.NoError(t, edit().Save(t.Context()))
	require.Equal(t, []string{"update " + name}, cluster.Writes())
	require.Equal(t, "# Admins\n- rolearn: "+theirs+"\n- rolearn: "+ours+"\n  username: ours\n",
		cluster.Field(name, "data", mapRoles))

	cluster.Patch(name, `data: {mapUsers: "- [unclosed"}`)
	_, err := client.GetAWSAuth(t.Context())
	requirePermanent(t, err, problem.Refused, "mapUsers in aws-auth does not parse")
}
