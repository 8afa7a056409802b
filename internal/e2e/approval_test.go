package e2e_test

import (
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestPlanWaitsForApprovalOfItsHash(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	const otherHash = "0123456789abcdef"
	dry := h.upgrade("1.34", "--dry-run", "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, api.OutcomePlanned, dry.Outcome)
	require.True(t, dry.HasChanges)
	h.upgrade("1.34", "--plan-hash", otherHash, "--yes").wantExit(3).wantOutput(dry.PlanHash)
	h.upgrade("1.34", "--approval-timeout", "1s", "--detach").wantExit(0)
	eventually(t, "the approval to time out", func() bool {
		return h.eksflow("status", h.name, "-o", "json").wantExit(0).decodeRun().Outcome == api.OutcomeRefused
	})

	waiting := h.upgrade("1.34", "-o", "json").wantExit(4).
		wantOutput("Roll node group web from 1.33 to 1.34").decodeRun()
	require.Equal(t, dry.PlanHash, waiting.PlanHash)
	require.Equal(t, waiting.RunID,
		h.upgrade("1.34", "-o", "json").wantExit(4).wantOutput("attached").decodeRun().RunID)
	h.eksflow("approve", h.name, "--plan-hash", otherHash).wantExit(3).wantOutput(dry.PlanHash)
	require.NoError(t,
		sandbox.temporal.SignalWorkflow(h.ctx, waiting.WorkflowID, "", "approve",
			map[string]string{"planhash": otherHash}))
	h.waitForStep(waiting.WorkflowID, func(s *api.Step) bool { return s.LastError != "" })
	require.Empty(t, h.awsWrites())
	_, err := sandbox.temporal.DescribeWorkflow(h.ctx, "eksflow/"+account+"/"+region+"/"+h.name, "")
	require.ErrorContains(t, err, "not found", "no lock is taken before approval")

	done := h.eksflow("approve", h.name, "--plan-hash", dry.PlanHash, "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, "update", done.Approved.Via)
	h.requireVersion("1.34")
	h.eksflow("approve", h.name).wantExit(2).wantOutput("no open run")
}

func TestApprovalIsVoidIfThePlanChanges(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("a", "b"))
	first := h.name + "-first"
	h.temporal("start", "UpgradeCluster", first, `{`+h.clusterJSON()+`,"version":"1.34"}`).wantExit(0)
	h.eksflow("watch", "--workflow-id", first).wantExit(4)
	_, err := h.eks.UpdateNodegroupVersion(h.ctx,
		&eks.UpdateNodegroupVersionInput{ClusterName: &h.name, NodegroupName: new("a"), Version: new("1.34")})
	require.NoError(t, err)

	// A different request does not attach, and then the name is ambiguous.
	second := h.upgrade("1.34", "-o", "json").wantExit(4).decodeRun().WorkflowID
	h.eksflow("status", h.name).wantExit(2).wantOutput(first, second, "--workflow-id")

	h.start("temporal", "workflow", "update", "execute", "--name", "approve", "--workflow-id", first).wantExit(0)
	h.eksflow("watch", "--workflow-id", first).wantExit(3).wantOutput("has changed since plan")
	require.Empty(t, h.awsWrites())

	h.start("temporal", "workflow", "signal", "--name", "approve", "--workflow-id", second).wantExit(0)
	require.Equal(t, "signal",
		h.eksflow("watch", "--workflow-id", second, "-o", "json").wantExit(0).decodeRun().Approved.Via)
	require.Equal(t, []string{"UpdateNodegroupVersion b"}, h.awsWrites())
}

func TestRunHoldsTheClusterLockUntilItCloses(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("a", "b"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	holder := h.name + "-holder"
	input := `{` + h.clusterJSON() + `,"version":"1.34","steady":"0s","autoApprove":true}`
	h.temporal("start", "UpgradeCluster", holder, input).wantExit(0)
	hold.waitForHits(1)

	h.temporal("execute", "UpgradeCluster", h.name+"-second", input).wantExit(1).wantOutput("ClusterLocked", holder)
	require.Equal(t, holder, h.upgrade("1.34", "--yes", "-o", "json").wantExit(5).decodeRun().Holder.WorkflowID)
	h.upgrade("1.34", "--yes", "--lock-timeout", "1s").wantExit(5).wantOutput(holder)
	h.upgrade("1.34", "--dry-run").wantExit(0)
	queued := h.upgrade("1.34", "--yes", "--lock-timeout", "10m").
		wantOutput("run " + holder + " to release the cluster")
	require.Len(t, h.awsWrites(), 1)

	h.start("temporal", "workflow", "terminate", "--workflow-id", holder).wantExit(0)
	queued.wantOutput("Wait for EKS operations already in progress")
	hold.remove()

	queued.wantExit(0)
	require.Equal(t, []string{"UpdateNodegroupVersion a", "UpdateNodegroupVersion b"}, h.awsWrites())
	h.requireVersion("1.34")
	h.eksflow("list", h.name).wantExit(0).wantOutput("terminated", "locked", "planned", holder)
}

func TestRunsThatStartTogetherHaveOneWriter(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	// Both have passed the early lock check, so only the lock itself can stop one.
	runs := []string{
		h.upgrade("1.34", "-o", "json").wantExit(4).decodeRun().WorkflowID,
		h.upgrade("1.34", "--approval-timeout", "1h", "-o", "json").wantExit(4).decodeRun().WorkflowID,
	}
	for _, id := range runs {
		require.NoError(t, sandbox.temporal.SignalWorkflow(h.ctx, id, "", "approve", nil))
	}
	loser := -1
	eventually(t, "one run to give way", func() bool {
		for i, id := range runs {
			if h.queryStatus(id).Outcome == api.OutcomeLocked {
				loser = i
			}
		}
		return loser >= 0
	})
	require.Equal(t, runs[1-loser], h.queryStatus(runs[loser]).Holder.WorkflowID)
	hold.remove()
	h.eksflow("watch", "--workflow-id", runs[1-loser]).wantExit(0)
	require.Len(t, h.awsWrites(), 1)
}

func TestCancelReportsOperationsStillRunning(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("a", "b"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	first := h.upgrade("1.34", "--yes")
	update := h.waitForEvent("UpdateNodegroupVersion", journal.Started).UpdateID

	first.signal(syscall.SIGINT)
	first.wantExit(130).wantOutput("The run continues", "eksflow watch --workflow-id")
	again := h.upgrade("1.34", "--yes").wantOutput("attached", update)

	cancelled := h.eksflow("cancel", h.name, "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, api.OutcomeCancelled, cancelled.Outcome)
	require.Len(t, cancelled.StillRunning, 1)
	require.Equal(t, update, cancelled.StillRunning[0].UpdateID)
	again.wantExit(1).wantOutput("keeps running: EKS update " + update + " (node group a to 1.34)")
	hold.remove()
	require.Equal(t, []string{"UpdateNodegroupVersion a"}, h.awsWrites())

	h.upgrade("1.34", "--yes").wantExit(0)
	require.Equal(t, []string{"a 1.34", "b 1.34"}, h.startedUpdates())
}

func TestRunWithNoWorkerIsTerminated(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.upgrade("1.34", "--yes").wantExit(1).
		wantOutput(`no worker on task queue "`+h.name+`"`, "eksflow-worker --task-queue "+h.name)
	eventually(t, "the run to be closed", func() bool {
		return len(decodeStdout[[]runJSON](h.eksflow("list", h.name, "--open", "-o", "json").wantExit(0))) == 0
	})
}
