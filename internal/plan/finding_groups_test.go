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
		finding(api.SeverityWarning, "a", "x", "one"), finding(api.SeverityWarning, "b", "x", "one"),
		finding(api.SeverityWarning, "a", "y", "one"),
		finding(api.SeverityBlocker, "c", "x", "one"), finding(api.SeverityWarning, "a", "z", "two"),
		finding(api.SeverityBlocker, "c", "y", "one"),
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
		{Check: "a", Object: "x", Severity: api.SeverityWarning},
		{Check: "b", Object: "cluster", Severity: api.SeverityCouldNotCheck, Message: "denied", Waived: true},
		{Check: "c", Object: "x", Severity: api.SeverityOutOfScope, Message: "later"},
		{Check: "d", Object: "y", Severity: api.SeverityOutOfScope, Message: "later"},
	})
	p.AddFindings([]api.Finding{{Check: "a", Object: "x", Severity: api.SeverityBlocker}})
	require.Len(t, p.Findings, 2)
	require.Len(t, p.Blockers(), 1)
	require.Equal(t, []string{"c, d: x, y: later", "b: denied", "z: never"}, plan.NotCheckedLines(&p.Plan))
}
