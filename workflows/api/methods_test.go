package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyAnOpenBlockerOrAFailedCheckStopsARun(t *testing.T) {
	blocker := api.Finding{Severity: api.Blocker}
	unchecked := api.Finding{Severity: api.CouldNotCheck}
	p := api.Plan{Findings: []api.Finding{
		{Severity: api.Warning}, blocker, {Severity: api.OutOfScope}, {Severity: api.Blocker, Waived: true},
		{Severity: api.CouldNotCheck, Deferred: true}, unchecked,
	}}
	require.Equal(t, []api.Finding{blocker, unchecked}, p.Blockers())
	require.Len(t, p.Findings, 6)
}

func TestAccountIsKnownFromTheRoleToAssume(t *testing.T) {
	ref := api.ClusterRef{AssumeRole: &api.AssumeRole{RoleARN: "arn:aws:iam::123456789012:role/a"}}
	require.Equal(t, "123456789012", ref.KnownAccount())
	ref.AssumeRole.RoleARN = "a"
	require.Empty(t, ref.KnownAccount())
}
