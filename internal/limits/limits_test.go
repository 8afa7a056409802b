package limits_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/limits"
	"github.com/eksflow/eksflow/internal/spec"
)

func TestCluster(t *testing.T) {
	const near, far = "111111111111", "222222222222"
	const role = "arn:aws:iam::" + far + ":role/"
	for name, test := range map[string]struct {
		accounts, roles []string
		role, refusal   string
	}{
		"no limits":                   {role: role + "admin"},
		"a star spans a path":         {roles: []string{role + "*"}, role: role + "team/ops"},
		"a pattern is the whole ARN":  {roles: []string{role + "ops"}, role: role + "ops-admin", refusal: "--allow-role"},
		"a dot is only a dot":         {roles: []string{role + "a.b"}, role: role + "axb", refusal: "--allow-role"},
		"roles rule out having none":  {roles: []string{role + "*"}, refusal: "names no role"},
		"self allows having none":     {roles: []string{limits.Self}},
		"self allows no other":        {roles: []string{limits.Self}, role: role + "ops", refusal: "--allow-role"},
		"the worker's own account":    {accounts: []string{near}},
		"its own is not a given":      {accounts: []string{far}, refusal: "--allow-account"},
		"a role leads out of account": {accounts: []string{near}, role: role + "ops", refusal: "--allow-account"},
		"a role that is no ARN":       {accounts: []string{near}, role: "ops", refusal: "--allow-account"},
	} {
		t.Run(name, func(t *testing.T) {
			l := limits.Limits{Accounts: test.accounts, Roles: test.roles, OwnAccount: near}
			require.NoError(t, l.Validate(nil))
			var ref spec.ClusterRef
			if test.role != "" {
				ref.AssumeRole = &spec.AssumeRole{RoleARN: test.role}
			}
			if err := l.Cluster(ref); test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
			}
		})
	}
}
