package run

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestDetailsListEachStepWithItsWaitAndLastError(t *testing.T) {
	start := time.Date(2027, time.January, 4, 9, 0, 0, 0, time.UTC)
	status := &api.Status{Phase: api.PhaseRunning}
	status.Goal = "Upgrade shop"
	status.Steps = []*api.Step{
		{Title: "Plan", State: api.StepDone, StartedAt: start, EndedAt: start.Add(90 * time.Second)},
		{Title: "Roll web", State: api.StepFailed},
		{Title: "Wait for resume", State: api.StepDone},
		{Title: "Roll web", State: api.StepRunning, WaitingFor: "a node", WaitingSince: start, LastError: "throttled"},
		{Title: "Verify", State: api.StepPending},
	}
	require.Equal(t, `### Upgrade shop

1. ✓ Plan (1m30s)
1. **✗ Roll web: failed**
1. ↻ Wait for resume: resumed
1. **Now: Roll web**, waiting since 09:00:00 UTC for a node. Last error: throttled
1. To do: Verify`, statusMarkdown(status, "id"))
}

func TestDetailsOfABlockedRunGiveTheEscapedCauseAndTheCommand(t *testing.T) {
	status := &api.Status{Phase: api.PhaseBlocked}
	status.Blocked = &api.BlockedStep{Step: "Roll web", Cause: "pod *web* is stuck"}
	details := statusMarkdown(status, "my run")
	require.Contains(t, details, `**Blocked at: Roll web.** pod \*web\* is stuck`)
	require.Contains(t, details, "    eksflow resume --workflow-id 'my run'")
}

func TestDetailsOfAHugePlanKeepTheCommandAndWhatWasNotChecked(t *testing.T) {
	p := &api.Plan{NotChecked: []api.NotChecked{{Check: "quota", Object: "vCPUs", Reason: "access was denied"}}}
	for i := range 1000 {
		p.Actions = append(p.Actions, actionOf(create, fmt.Sprint("Create something with a long name ", i)))
	}
	for i := range maxFindingsShown + 2 {
		p.Findings = append(p.Findings, api.Finding{Check: fmt.Sprint("check", i), Severity: api.SeverityWarning})
	}
	details := statusMarkdown(&api.Status{Phase: api.PhaseAwaitingApproval, Result: api.Result{Plan: p}}, "id")
	require.Less(t, len(details), maxDetails+len("…")+1)
	require.Contains(t, details, "eksflow approve --workflow-id id")
	require.Contains(t, details, "And 2 more findings")
	require.Contains(t, details, "access was denied")
}

func TestSummaryIsOneShortLine(t *testing.T) {
	summary := shortSummary(strings.Repeat("word\n", 100))
	require.NotContains(t, summary, "\n")
	require.LessOrEqual(t, len(summary), maxSummary+len("…"))
}
