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

// forgetful does not replay request tokens, so only reading first can prevent a second update.
func forgetful(cluster scenario.Cluster) scenario.Cluster {
	cluster.Behavior.ReplayTokens = new(false)
	return cluster
}

func TestLostReplyLeavesExactlyOneUpdate(t *testing.T) {
	w := withCluster(t, forgetful(small("1.33")))
	for _, operation := range upgradeWrites {
		w.fault(scenario.Fault{Kind: scenario.LoseReply, Operation: operation, Times: 1})
	}

	result := w.upgrade("1.34", "--yes", "-o", "json").exits(0).report()

	require.Equal(t,
		[]string{"UpdateClusterVersion", "UpdateAddon kube-proxy", "UpdateNodegroupVersion web"}, w.writes())
	var followed []string
	for _, step := range result.Steps {
		followed = append(followed, step.UpdateIDs...)
	}
	for i, operation := range upgradeWrites {
		require.Equal(t, w.awaitEvent(operation, journal.Started).UpdateID, followed[i])
	}
	w.requireOn("1.34")
}

func TestWorkerKilledAfterAWriteLeavesExactlyOneUpdate(t *testing.T) {
	w := withCluster(t, forgetful(small("1.33")))
	hang := w.fault(scenario.Fault{Kind: scenario.HangReply, Operation: "UpdateClusterVersion"})
	hold := w.hold("UpdateNodegroupVersion")
	run := w.upgrade("1.34", "--yes")

	hang.awaitHits(1)
	w.worker.stop(syscall.SIGKILL)
	run.says("There is no worker on task queue")
	w.startWorker()

	hold.awaitHits(1)
	w.awaitPolls(1)
	w.worker.stop(syscall.SIGKILL)
	w.startWorker()
	hold.remove()

	run.exits(0)
	require.Equal(t,
		[]string{"UpdateClusterVersion", "UpdateAddon kube-proxy", "UpdateNodegroupVersion web"}, w.writes())
	w.requireOn("1.34")
}

func TestUpdateThatFailedWhileNoWorkerWasUpIsNotRepeated(t *testing.T) {
	w := withCluster(t, forgetful(behind("web")))
	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateNodegroupVersion", Code: "AsgInstanceLaunchFailures",
		Message: "no capacity",
	})
	hang := w.fault(scenario.Fault{Kind: scenario.HangReply, Operation: "UpdateNodegroupVersion"})
	run := w.upgrade("1.34", "--yes")
	hang.awaitHits(1)
	w.worker.stop(syscall.SIGKILL)
	w.awaitEvent("UpdateNodegroupVersion", journal.Failed)
	w.startWorker()

	run.exits(4).says("no capacity")
	require.Len(t, w.writes(), 1)
}

func TestBoundThatExpiredWithNoWorkerLooksOnceMore(t *testing.T) {
	w := withCluster(t, behind("web"))
	hold := w.hold("UpdateNodegroupVersion")
	id := w.upgrade("1.34", "--yes", "--timeout", "nodeGroup=8s", "--detach", "-o", "json").exits(0).report().WorkflowID
	step := w.awaitStep(id, func(s *api.Step) bool { return len(s.UpdateIDs) == 1 })

	w.worker.signal(syscall.SIGTERM)
	w.worker.exits(0).says("Stopping")
	hold.remove()
	w.awaitEvent("UpdateNodegroupVersion", journal.Successful)
	time.Sleep(time.Until(step.Deadline) + time.Second)
	w.eksflow("status", w.name).exits(1).says("There is no worker on task queue")
	w.startWorker()

	w.eksflow("watch", w.name).exits(0)
	w.requireOn("1.34")
}

func TestFrozenWorkerOfATerminatedRunDoesNotWrite(t *testing.T) {
	w := withCluster(t, behind("web"))
	busy := w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateNodegroupVersion", Status: 409, Code: "ResourceInUseException",
		Message: "busy",
	})
	id := w.upgrade("1.34", "--yes", "--detach", "-o", "json").exits(0).report().WorkflowID
	busy.awaitHits(2)

	// Freeze it between the read that clears the write and the write itself.
	read := w.fault(scenario.Fault{Kind: scenario.HangReply, Operation: "DescribeNodegroup"})
	read.awaitHits(1)
	w.worker.signal(syscall.SIGSTOP)
	sent := len(w.writes())
	require.NoError(t, sandbox.temporal.TerminateWorkflow(w.ctx, id, "", "test"))
	busy.remove()
	read.remove()
	time.Sleep(2 * time.Second) // Longer than the fence's window, as a new holder would wait.
	w.worker.signal(syscall.SIGCONT)

	// A graceful stop waits for the activity, so anything that it would send has been sent.
	w.worker.signal(syscall.SIGTERM)
	w.worker.exits(0)
	require.Len(t, w.writes(), sent)
	require.Empty(t, w.updates())
}

func TestKubernetesOutageDuringARunIsRiddenOut(t *testing.T) {
	w := withCluster(t, behind("web"))
	hold := w.hold("UpdateNodegroupVersion")
	id := w.upgrade("1.34", "--yes", "--detach", "-o", "json").exits(0).report().WorkflowID
	hold.awaitHits(1)
	outage := w.fault(scenario.Fault{Kind: scenario.KubeRefuse, Cluster: w.name})
	hold.remove()

	step := w.awaitStep(id, func(s *api.Step) bool { return s.LastError != "" })
	require.Contains(t, step.LastError, "cannot reach the Kubernetes API")
	outage.remove()
	w.eksflow("watch", w.name).exits(0)
}
