package kube

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/spec"
)

const (
	ours   = "arn:aws:iam::123456789012:role/ours"
	theirs = "arn:aws:iam::123456789012:role/theirs"

	sharedGroups = "- {rolearn: '" + ours + "', groups: &admins [a, b]}\n- {rolearn: '" + theirs + "', groups: *admins}\n"
	sharedLine   = "- &node {rolearn: '" + ours + "', username: node}\n- {<<: *node, rolearn: '" + theirs + "'}\n"
)

func otherMappings(a *AwsAuth) []spec.Mapping {
	return append([]spec.Mapping{}, slices.DeleteFunc(a.Mappings(), func(m spec.Mapping) bool { return m.ARN() == ours || m.ARN() == "" })...)
}

// An edit may be refused, but must never change any other mapping.
func FuzzAWSAuth(f *testing.F) {
	for _, seed := range []string{
		"", "[]", "# nobody\n", "rolearn: a", "- \n- {}", sharedGroups, sharedLine, "- &a {rolearn: '" + ours + "'}\n- *a",
		"# Nodes\n- rolearn: " + theirs + "\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n    - system:nodes # all\n- rolearn: " + ours + "\n",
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
			require.NoError(t, auth.Set(spec.Mapping{RoleARN: ours, Username: "new", Groups: []string{"new"}}))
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
