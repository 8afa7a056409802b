package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestAliasesAreResolvedForEachHopUpOrBack(t *testing.T) {
	require.Equal(t, []api.Version{32, 33}, minorsReached(plan.PreflightScope{From: 31, To: 33}))
	require.Equal(t, []api.Version{32}, minorsReached(plan.PreflightScope{From: 33, To: 32}))
	require.True(t, karpenterImageCheck.applies(plan.PreflightScope{From: 33, To: 32}))
	requireFindings(t, checkAlias("default", "ubuntu@latest", []string{"spot"}, nil),
		unchecked("cannot look up the alias ubuntu@latest"))
}
