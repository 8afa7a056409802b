package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestBlockersComeFirstAndRepeatedWarningsAreGrouped(t *testing.T) {
	finding := func(severity api.Severity, check, object, message string) api.Finding {
		return api.Finding{Severity: severity, Check: check, Object: object, Message: message, Fix: "fix it"}
	}
	var got []string
	for _, folded := range plan.GroupFindings([]api.Finding{
		finding(api.Warning, "a", "x", "one"), finding(api.Warning, "b", "x", "one"),
		finding(api.Warning, "a", "y", "one"),
		finding(api.Blocker, "c", "x", "one"), finding(api.Warning, "a", "z", "two"),
		finding(api.Blocker, "c", "y", "one"),
	}) {
		got = append(append(got, folded[0].Check+": "+folded.Subject()), folded.Messages()...)
	}
	require.Equal(t, []string{"c: x", "one", "c: y", "one", "a: 3 objects", "x, y: one", "z: two", "b: x", "one"}, got)
}

func TestPlanListsWhatWasNotCheckedAndKeepsTheMoreSevereFinding(t *testing.T) {
	p := &plan.Plan{
		Plan: api.Plan{NotChecked: []api.NotChecked{{Check: "z", Object: "cluster", Reason: "never", Standing: true}}},
	}
	p.AddFindings([]api.Finding{
		{Check: "a", Object: "x", Severity: api.Warning},
		{Check: "b", Object: "cluster", Severity: api.CouldNotCheck, Message: "denied", Waived: true},
		{Check: "c", Object: "x", Severity: api.OutOfScope, Message: "later"},
		{Check: "d", Object: "y", Severity: api.OutOfScope, Message: "later"},
	})
	p.AddFindings([]api.Finding{{Check: "a", Object: "x", Severity: api.Blocker}})
	require.Len(t, p.Findings, 2)
	require.Len(t, p.Blockers(), 1)
	require.Equal(t, []string{"c, d: x, y: later", "b: denied", "z: never"}, plan.NotCheckedLines(&p.Plan))
}
