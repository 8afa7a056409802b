package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyAnOpenBlockerOrAFailedCheckStopsARun(t *testing.T) {
	blocker := api.Finding{Severity: api.SeverityBlocker}
	unchecked := api.Finding{Severity: api.SeverityCouldNotCheck}
	p := api.Plan{Findings: []api.Finding{
		{Severity: api.SeverityWarning}, blocker, {Severity: api.SeverityOutOfScope},
		{Severity: api.SeverityBlocker, Waived: true},
		{Severity: api.SeverityCouldNotCheck, Deferred: true}, unchecked,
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
