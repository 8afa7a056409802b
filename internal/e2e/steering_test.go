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
	w := withCluster(t, behind("web"))
	const otherHash = "0123456789abcdef"
	dry := w.upgrade("1.34", "--dry-run", "-o", "json").exits(0).report()
	require.Equal(t, api.Planned, dry.Outcome)
	require.True(t, dry.HasChanges)
	w.upgrade("1.34", "--plan-hash", otherHash, "--yes").exits(3).says(dry.PlanHash)
	w.upgrade("1.34", "--approval-timeout", "1s", "--detach").exits(0)
	eventually(t, "the approval to time out", func() bool {
		return w.eksflow("status", w.name, "-o", "json").exits(0).report().Outcome == api.Refused
	})

	waiting := w.upgrade("1.34", "-o", "json").exits(4).says("Roll node group web from 1.33 to 1.34").report()
	require.Equal(t, dry.PlanHash, waiting.PlanHash)
	require.Equal(t, waiting.RunID, w.upgrade("1.34", "-o", "json").exits(4).says("attached").report().RunID)
	w.eksflow("approve", w.name, "--plan-hash", otherHash).exits(3).says(dry.PlanHash)
	require.NoError(t,
		sandbox.temporal.SignalWorkflow(w.ctx, waiting.WorkflowID, "", "approve",
			map[string]string{"planhash": otherHash}))
	w.awaitStep(waiting.WorkflowID, func(s *api.Step) bool { return s.LastError != "" })
	require.Empty(t, w.writes())
	_, err := sandbox.temporal.DescribeWorkflow(w.ctx, "eksflow/"+account+"/"+region+"/"+w.name, "")
	require.ErrorContains(t, err, "not found", "no lock is taken before approval")

	done := w.eksflow("approve", w.name, "--plan-hash", dry.PlanHash, "-o", "json").exits(0).report()
	require.Equal(t, "update", done.Approved.Via)
	w.requireOn("1.34")
	w.eksflow("approve", w.name).exits(2).says("no open run")
}

func TestApprovalIsVoidIfThePlanChanges(t *testing.T) {
	w := withCluster(t, behind("a", "b"))
	first := w.name + "-first"
	w.temporal("start", "UpgradeCluster", first, `{`+w.clusterJSON()+`,"version":"1.34"}`).exits(0)
	w.eksflow("watch", "--workflow-id", first).exits(4)
	_, err := w.eks.UpdateNodegroupVersion(w.ctx,
		&eks.UpdateNodegroupVersionInput{ClusterName: &w.name, NodegroupName: new("a"), Version: new("1.34")})
	require.NoError(t, err)

	// A different request does not attach, and then the name is ambiguous.
	second := w.upgrade("1.34", "-o", "json").exits(4).report().WorkflowID
	w.eksflow("status", w.name).exits(2).says(first, second, "--workflow-id")

	w.start("temporal", "workflow", "update", "execute", "--name", "approve", "--workflow-id", first).exits(0)
	w.eksflow("watch", "--workflow-id", first).exits(3).says("has changed since plan")
	require.Empty(t, w.writes())

	w.start("temporal", "workflow", "signal", "--name", "approve", "--workflow-id", second).exits(0)
	require.Equal(t, "signal", w.eksflow("watch", "--workflow-id", second, "-o", "json").exits(0).report().Approved.Via)
	require.Equal(t, []string{"UpdateNodegroupVersion b"}, w.writes())
}

func TestOneRunHoldsAClusterUntilItCloses(t *testing.T) {
	w := withCluster(t, behind("a", "b"))
	hold := w.hold("UpdateNodegroupVersion")
	holder := w.name + "-holder"
	input := `{` + w.clusterJSON() + `,"version":"1.34","steady":"0s","autoApprove":true}`
	w.temporal("start", "UpgradeCluster", holder, input).exits(0)
	hold.awaitHits(1)

	w.temporal("execute", "UpgradeCluster", w.name+"-second", input).exits(1).says("ClusterLocked", holder)
	require.Equal(t, holder, w.upgrade("1.34", "--yes", "-o", "json").exits(5).report().Holder.WorkflowID)
	w.upgrade("1.34", "--yes", "--lock-timeout", "1s").exits(5).says(holder)
	w.upgrade("1.34", "--dry-run").exits(0)
	queued := w.upgrade("1.34", "--yes", "--lock-timeout", "10m").says("run " + holder + " to release the cluster")
	require.Len(t, w.writes(), 1)

	w.start("temporal", "workflow", "terminate", "--workflow-id", holder).exits(0)
	queued.says("Wait for what EKS was already doing")
	hold.remove()

	queued.exits(0)
	require.Equal(t, []string{"UpdateNodegroupVersion a", "UpdateNodegroupVersion b"}, w.writes())
	w.requireOn("1.34")
	w.eksflow("list", w.name).exits(0).says("terminated", "locked", "planned", holder)
}

func TestRunsThatStartTogetherHaveOneWriter(t *testing.T) {
	w := withCluster(t, behind("web"))
	hold := w.hold("UpdateNodegroupVersion")
	// Both are past the early look at the lock, so only the lock itself can part them.
	runs := []string{
		w.upgrade("1.34", "-o", "json").exits(4).report().WorkflowID,
		w.upgrade("1.34", "--approval-timeout", "1h", "-o", "json").exits(4).report().WorkflowID,
	}
	for _, id := range runs {
		require.NoError(t, sandbox.temporal.SignalWorkflow(w.ctx, id, "", "approve", nil))
	}
	loser := -1
	eventually(t, "one run to give way", func() bool {
		for i, id := range runs {
			if w.query(id).Outcome == api.Locked {
				loser = i
			}
		}
		return loser >= 0
	})
	require.Equal(t, runs[1-loser], w.query(runs[loser]).Holder.WorkflowID)
	hold.remove()
	w.eksflow("watch", "--workflow-id", runs[1-loser]).exits(0)
	require.Len(t, w.writes(), 1)
}

func TestCancelSaysWhatKeepsRunning(t *testing.T) {
	w := withCluster(t, behind("a", "b"))
	hold := w.hold("UpdateNodegroupVersion")
	first := w.upgrade("1.34", "--yes")
	update := w.awaitEvent("UpdateNodegroupVersion", journal.Started).UpdateID

	first.signal(syscall.SIGINT)
	first.exits(130).says("The run goes on", "eksflow watch --workflow-id")
	again := w.upgrade("1.34", "--yes").says("attached", update)

	cancelled := w.eksflow("cancel", w.name, "-o", "json").exits(0).report()
	require.Equal(t, api.Cancelled, cancelled.Outcome)
	require.Len(t, cancelled.StillRunning, 1)
	require.Equal(t, update, cancelled.StillRunning[0].UpdateID)
	again.exits(1).says("keeps running: EKS update " + update + " (node group a to 1.34)")
	hold.remove()
	require.Equal(t, []string{"UpdateNodegroupVersion a"}, w.writes())

	w.upgrade("1.34", "--yes").exits(0)
	require.Equal(t, []string{"a 1.34", "b 1.34"}, w.updates())
}

func TestRunThatNoWorkerTakesIsWithdrawn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.upgrade("1.34", "--yes").exits(1).
		says(`no worker on task queue "`+w.name+`"`, "eksflow-worker --task-queue "+w.name)
	eventually(t, "the run to be closed", func() bool {
		return len(decoded[[]report](w.eksflow("list", w.name, "--open", "-o", "json").exits(0))) == 0
	})
}
