package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows"
)

func TestDryRunsDoNotHideTheLastRealRun(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("older-upgrade", workflows.Done)
		f.closedRun("real-upgrade", workflows.Failed)
		f.closedRun("locked-out", workflows.Locked)
		f.closedRun("import", workflows.Done).workflowType = workflows.ImportClusterType
		for i := range 120 {
			f.closedRun(fmt.Sprint("dry-", i+1), workflows.Planned)
		}

		for command, code := range map[string]int{"report shop": exitOK, "status shop": exitOK, "watch shop": exitFailed} {
			output := f.eksflow(code, command)
			require.Contains(t, output, "real-upgrade")
			require.Contains(t, output, "For the later dry run, give: --workflow-id dry-120\n")
		}
	})
}

func TestDryRunIsTheLastRunIfThereIsNoOther(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("dry", workflows.Planned)

		require.Contains(t, f.eksflow(exitOK, "status shop"), "Run dry is finished: planned (dry run)")
	})
}

func TestOpenRunIsPreferredToALaterClosedOne(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.openRun("open", workflows.Running)
		f.closedRun("closed", workflows.Refused)

		require.Contains(t, f.eksflow(exitOK, "status shop"), "Run open is running")
	})
}

func TestBlockedDryRunAndBlockedOpenRunReadDifferently(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("dry", workflows.PlanBlocked)
		f.openRun("open", workflows.Blocked)

		require.Regexp(t, `blocked \(waiting for resume\) .* open\n.* plan blocked \(dry run\) .* dry\n`, f.eksflow(exitOK, "list"))
		require.Contains(t, f.eksflow(exitOK, "status --workflow-id dry"), "is finished: plan blocked (dry run)")
		require.Contains(t, f.eksflow(exitOK, "status --workflow-id open"), "is blocked (waiting for resume)")
		require.Contains(t, f.eksflow(exitOK, "report --workflow-id dry"), "**Plan blocked (dry run)**")
		require.Contains(t, f.eksflow(exitOK, "report --workflow-id open"), "**Blocked**")
		require.Contains(t, f.eksflow(exitBadInput, "resume --workflow-id dry"), "ended as plan blocked (dry run)")

		require.Contains(t, f.eksflow(exitOK, "status --workflow-id dry -o json"), `"outcome": "blocked"`)
		require.Contains(t, f.eksflow(exitOK, "status --workflow-id open -o json"), `"phase": "blocked"`)
		require.NotContains(t, f.eksflow(exitOK, "list -o json"), "dry run")
	})
}

func TestFleetClusterWhosePlanIsBlockedDoesNotReadAsAnOpenRun(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("fleet", workflows.Refused).status.Stages = []*workflows.StageStatus{
			{Name: "prod", Clusters: []*workflows.FleetCluster{{Name: "billing", State: workflows.ClusterBlocked}}},
		}

		require.Regexp(t, "billing .* plan blocked", f.eksflow(exitOK, "status --workflow-id fleet"))
		require.Contains(t, f.eksflow(exitOK, "report --workflow-id fleet"), "| billing | prod | **Plan blocked** |")
	})
}
