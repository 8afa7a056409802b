package e2e_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

var upgradeWrites = []string{"UpdateClusterVersion", "UpdateAddon", "UpdateNodegroupVersion"}

func TestLostReplyLeavesExactlyOneUpdate(t *testing.T) {
	h := setupCluster(t, withoutTokenReplay(smallCluster("1.33")))
	for _, operation := range upgradeWrites {
		h.addFault(scenario.Fault{Kind: scenario.LoseReply, Operation: operation, Times: 1})
	}

	result := h.upgrade("1.34", "--yes", "-o", "json").wantExit(0).decodeRun()

	require.Equal(t,
		[]string{"UpdateClusterVersion", "UpdateAddon kube-proxy", "UpdateNodegroupVersion web"}, h.awsWrites())
	var followed []string
	for _, step := range result.Steps {
		followed = append(followed, step.UpdateIDs...)
	}
	for i, operation := range upgradeWrites {
		require.Equal(t, h.waitForEvent(operation, journal.Started).UpdateID, followed[i])
	}
	h.requireVersion("1.34")
}

func TestWorkerKilledAfterAWriteLeavesExactlyOneUpdate(t *testing.T) {
	h := setupCluster(t, withoutTokenReplay(smallCluster("1.33")))
	hang := h.addFault(scenario.Fault{Kind: scenario.HangReply, Operation: "UpdateClusterVersion"})
	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--yes")

	hang.waitForHits(1)
	h.worker.stop(syscall.SIGKILL)
	run.wantOutput("There is no worker on task queue")
	h.startWorker()

	hold.waitForHits(1)
	h.waitForPolls(1)
	h.worker.stop(syscall.SIGKILL)
	h.startWorker()
	hold.remove()

	run.wantExit(0)
	require.Equal(t,
		[]string{"UpdateClusterVersion", "UpdateAddon kube-proxy", "UpdateNodegroupVersion web"}, h.awsWrites())
	h.requireVersion("1.34")
}

func TestUpdateThatFailedWhileNoWorkerWasUpIsNotRepeated(t *testing.T) {
	h := setupCluster(t, withoutTokenReplay(clusterWithOldGroups("web")))
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateNodegroupVersion", Code: "AsgInstanceLaunchFailures",
		Message: "no capacity",
	})
	hang := h.addFault(scenario.Fault{Kind: scenario.HangReply, Operation: "UpdateNodegroupVersion"})
	run := h.upgrade("1.34", "--yes")
	hang.waitForHits(1)
	h.worker.stop(syscall.SIGKILL)
	h.waitForEvent("UpdateNodegroupVersion", journal.Failed)
	h.startWorker()

	run.wantExit(4).wantOutput("no capacity")
	require.Len(t, h.awsWrites(), 1)
}

func TestTimeoutThatExpiredWithNoWorkerPollsOnceMore(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	id := h.upgrade("1.34", "--yes", "--timeout", "nodeGroup=8s", "--detach", "-o", "json").wantExit(0).
		decodeRun().WorkflowID
	step := h.waitForStep(id, func(s *api.Step) bool { return len(s.UpdateIDs) == 1 })

	h.worker.signal(syscall.SIGTERM)
	h.worker.wantExit(0).wantOutput("Stopping")
	hold.remove()
	h.waitForEvent("UpdateNodegroupVersion", journal.Successful)
	time.Sleep(time.Until(step.Deadline) + time.Second)
	h.eksflow("status", h.name).wantExit(1).wantOutput("There is no worker on task queue")
	h.startWorker()

	h.eksflow("watch", h.name).wantExit(0)
	h.requireVersion("1.34")
}

func TestFrozenWorkerOfATerminatedRunDoesNotWrite(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	busy := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateNodegroupVersion", Status: 409, Code: "ResourceInUseException",
		Message: "busy",
	})
	id := h.upgrade("1.34", "--yes", "--detach", "-o", "json").wantExit(0).decodeRun().WorkflowID
	busy.waitForHits(2)

	// Freeze it between the read that clears the write and the write itself.
	read := h.addFault(scenario.Fault{Kind: scenario.HangReply, Operation: "DescribeNodegroup"})
	read.waitForHits(1)
	h.worker.signal(syscall.SIGSTOP)
	sent := len(h.awsWrites())
	require.NoError(t, sandbox.temporal.TerminateWorkflow(h.ctx, id, "", "test"))
	busy.remove()
	read.remove()
	time.Sleep(2 * time.Second) // Longer than the fence's window, as a new holder would wait.
	h.worker.signal(syscall.SIGCONT)

	// A graceful stop waits for the activity, so anything that it would send has been sent.
	h.worker.signal(syscall.SIGTERM)
	h.worker.wantExit(0)
	require.Len(t, h.awsWrites(), sent)
	require.Empty(t, h.startedUpdates())
}

func TestRunSurvivesKubernetesOutage(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	id := h.upgrade("1.34", "--yes", "--detach", "-o", "json").wantExit(0).decodeRun().WorkflowID
	hold.waitForHits(1)
	outage := h.addFault(scenario.Fault{Kind: scenario.KubeRefuse, Cluster: h.name})
	hold.remove()

	step := h.waitForStep(id, func(s *api.Step) bool { return s.LastError != "" })
	require.Contains(t, step.LastError, "cannot reach the Kubernetes API")
	outage.remove()
	h.eksflow("watch", h.name).wantExit(0)
}
