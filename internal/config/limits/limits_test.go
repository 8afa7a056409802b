package limits_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/limits"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyAllowedRolesAndAccountsPass(t *testing.T) {
	const own, other = "111111111111", "222222222222"
	const role = "arn:aws:iam::" + other + ":role/"
	for name, test := range map[string]struct {
		accounts, roles []string
		role, refusal   string
	}{
		"no limits":           {role: role + "admin"},
		"a star spans a path": {roles: []string{role + "*"}, role: role + "team/ops"},
		"a pattern is the whole ARN": {
			roles: []string{role + "ops"}, role: role + "ops-admin", refusal: "--allow-role",
		},
		"a dot is only a dot":       {roles: []string{role + "a.b"}, role: role + "axb", refusal: "--allow-role"},
		"roles exclude no role":     {roles: []string{role + "*"}, refusal: "names no role"},
		"self allows no role":       {roles: []string{limits.Self}},
		"self excludes other roles": {roles: []string{limits.Self}, role: role + "ops", refusal: "--allow-role"},
		"the worker's own account":  {accounts: []string{own}},
		"own account not listed":    {accounts: []string{other}, refusal: "--allow-account"},
		"a role in another account": {accounts: []string{own}, role: role + "ops", refusal: "--allow-account"},
		"an invalid ARN":            {accounts: []string{own}, role: "ops", refusal: "--allow-account"},
	} {
		t.Run(name, func(t *testing.T) {
			l := limits.Limits{Accounts: test.accounts, Roles: test.roles, OwnAccount: own}
			require.NoError(t, l.Validate(nil))
			var ref api.ClusterRef
			if test.role != "" {
				ref.AssumeRole = &api.AssumeRole{RoleARN: test.role}
			}
			if err := l.CheckCluster(ref); test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
			}
		})
	}
}

func TestOnlyAllowedWorkflowsPass(t *testing.T) {
	require.NoError(t, limits.Limits{}.CheckWorkflow("Teardown"))
	l := limits.Limits{Workflows: []string{"Upgrade"}}
	require.NoError(t, l.CheckWorkflow("Upgrade"))
	require.ErrorContains(t, l.CheckWorkflow("Teardown"), "--allow-workflow")
}
