package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
)

func TestBlockersComeFirstAndRepeatedWarningsAreGrouped(t *testing.T) {
	finding := func(severity plan.Severity, check, object, message string) plan.Finding {
		return plan.Finding{Severity: severity, Check: check, Object: object, Message: message, Fix: "fix it"}
	}
	var got []string
	for _, folded := range plan.GroupFindings([]plan.Finding{
		finding(plan.Warning, "a", "x", "one"), finding(plan.Warning, "b", "x", "one"), finding(plan.Warning, "a", "y", "one"),
		finding(plan.Blocker, "c", "x", "one"), finding(plan.Warning, "a", "z", "two"), finding(plan.Blocker, "c", "y", "one"),
	}) {
		got = append(append(got, folded[0].Check+": "+folded.Subject()), folded.Messages()...)
	}
	require.Equal(t, []string{"c: x", "one", "c: y", "one", "a: 3 objects", "x, y: one", "z: two", "b: x", "one"}, got)
}

func TestPlanListsWhatWasNotCheckedAndKeepsTheMoreSevereFinding(t *testing.T) {
	p := &plan.Plan{Summary: plan.Summary{NotChecked: []plan.NotChecked{{Check: "z", Object: "cluster", Reason: "never", Standing: true}}}}
	p.AddFindings([]plan.Finding{
		{Check: "a", Object: "x", Severity: plan.Warning}, {Check: "b", Object: "cluster", Severity: plan.CouldNotCheck, Message: "denied", Waived: true},
		{Check: "c", Object: "x", Severity: plan.OutOfScope, Message: "later"}, {Check: "d", Object: "y", Severity: plan.OutOfScope, Message: "later"},
	})
	p.AddFindings([]plan.Finding{{Check: "a", Object: "x", Severity: plan.Blocker}})
	require.Len(t, p.Findings, 2)
	require.Len(t, p.Blockers(), 1)
	require.Equal(t, []string{"c, d: x, y: later", "b: denied", "z: never"}, p.NotCheckedLines())
}
