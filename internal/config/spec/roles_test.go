package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRoleNamesFitIAMAndNeverCollide(t *testing.T) {
	long := strings.Repeat("x", 62)
	seen := map[string]bool{}
	for _, cluster := range []string{"shop", "Shop", long + "a", long + "b"} {
		for _, region := range []string{"us-west-2", "ap-southeast-1"} {
			for _, role := range []string{"node", "Node", long + "a", long + "b"} {
				name := spec.RoleName(api.Cluster{Name: cluster, Region: region}, api.Role{Name: role})
				require.LessOrEqual(t, len(name), 64)
				require.False(t, seen[strings.ToLower(name)], name)
				seen[strings.ToLower(name)] = true
			}
		}
	}
}

func TestRoleARNKnowsOnlyTheRolesThatAreCreated(t *testing.T) {
	file := api.Cluster{
		Name: "shop", Region: "cn-north-1", NodeGroups: []api.NodeGroup{{Name: "web"}},
		IAM: &api.IAM{Path: "/team/", Roles: []api.Role{{Name: "app", RoleName: "shop-app"}}},
	}
	for name, want := range map[string]string{
		"app": "^arn:aws-cn:iam::1:role/team/shop-app$", "fargate": "^$", "other": "^$",
		"node": "^arn:aws-cn:iam::1:role/team/shop-cn-north-1-node-[0-9a-f]{8}$",
	} {
		arn, found := spec.RoleARN(file, "1", "aws-cn", name)
		require.Regexp(t, want, arn)
		require.Equal(t, arn != "", found)
	}
}
