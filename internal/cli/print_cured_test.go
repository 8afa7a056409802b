package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestCuredFindingShowsItsStepAndNoFix(t *testing.T) {
	lines := findingLines([]api.Finding{{
		Check: "controller-compatibility", Severity: api.SeverityWarning, Object: "Deployment ops/karpenter",
		Message: "it is too old", Fix: "none is needed", CuredBy: "Move release ops/karpenter to 1.6.0",
	}})
	require.Equal(t, []string{
		"", "CURED controller-compatibility: Deployment ops/karpenter", "  it is too old",
		"  Cured by: Move release ops/karpenter to 1.6.0",
	}, lines)
}
