//go:build ondemand

package e2e_test

import (
	"testing"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// A timer has no history format, so every later release must replay these. They cover each of its paths.
func TestRecordPreviews(t *testing.T) {
	t.Parallel()
	r := recorder{newHarness(t), sandbox.temporal}
	r.startWorker("--notify-url", newNotifyReceiver(t).url)
	r.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateCluster", Status: 400, Code: "ResourceLimitExceededException",
	})
	create := func() *process {
		return r.eksflow("create", r.name, "--ttl", "1h", "--nat", "none", "--yes", "-o", "json")
	}
	r.saveFinishedRun("of-a-preview", 1, create())
	r.saveRun("waiting", r.timerID())
	r.eksflow("ttl", r.name, "--remove").wantExit(0)
	r.saveRun("removed", r.timerID())

	create().wantExit(1)
	denied := r.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "DescribeVpcs", Status: 400, Code: "InvalidParameterValue",
	})
	r.expireNow(api.ExpiryOverdue)
	r.saveRun("overdue", r.timerID())
	denied.remove()
	hold := r.addFault(scenario.Fault{Kind: scenario.Hold, Operation: "DeleteVpc"})
	r.expireNow(api.ExpiryTearingDown)
	hold.waitForHits(1)
	r.saveRun("tearing-down", r.timerID())
	hold.remove()
	r.start("temporal", "workflow", "result", "--workflow-id", r.timerID()).wantExit(0)
	r.saveRun("ended", r.timerID())
	r.saveRun("of-a-timer", r.timerID()+"/teardown")
}
