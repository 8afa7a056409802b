package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestDryRunsDoNotHideTheLastRealRun(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("older-upgrade", api.OutcomeDone)
		f.closedRun("real-upgrade", api.OutcomeFailed)
		f.closedRun("locked-out", api.OutcomeLocked)
		f.closedRun("import", api.OutcomeDone).workflowType = api.ImportClusterType
		for i := range 120 {
			f.closedRun(fmt.Sprint("dry-", i+1), api.OutcomePlanned)
		}

		for command, code := range map[string]int{
			"report shop": exitOK, "status shop": exitOK, "watch shop": exitFailed,
		} {
			output := f.eksflow(code, command)
			require.Contains(t, output, "real-upgrade")
			require.Contains(t, output, "For the later dry run, give: --workflow-id dry-120\n")
		}
	})
}

func TestDryRunIsTheLastRunIfThereIsNoOther(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("dry", api.OutcomePlanned)

		require.Contains(t, f.eksflow(exitOK, "status shop"), "Run dry is finished: planned (dry run)")
	})
}

func TestChildWorkflowsIDLeadsToItsRun(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.addLock(f.openRun("upgrade", api.PhaseRunning))

		require.Contains(t, f.eksflow(exitBadInput, "status --workflow-id lock"), "give --workflow-id upgrade")
	})
}

func TestOpenRunIsPreferredToALaterClosedOne(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.openRun("open", api.PhaseRunning)
		f.closedRun("closed", api.OutcomeRefused)

		require.Contains(t, f.eksflow(exitOK, "status shop"), "Run open is running")
	})
}

func TestBlockedDryRunAndBlockedOpenRunReadDifferently(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.closedRun("dry", api.OutcomePlanBlocked)
		f.openRun("open", api.PhaseBlocked)

		require.Regexp(t, `blocked \(waiting for resume\) .* open\n.* plan blocked \(dry run\) .* dry\n`,
			f.eksflow(exitOK, "list"))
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
		f.closedRun("fleet", api.OutcomeRefused).status.Stages = []*api.StageStatus{
			{Name: "prod", Clusters: []*api.FleetCluster{{Name: "billing", State: api.ClusterBlocked}}},
		}

		require.Regexp(t, "billing .* plan blocked", f.eksflow(exitOK, "status --workflow-id fleet"))
		require.Contains(t, f.eksflow(exitOK, "report --workflow-id fleet"), "| billing | prod | **Plan blocked** |")
	})
}
