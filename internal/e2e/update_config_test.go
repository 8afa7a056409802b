package e2e_test

import (
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const updateConfigTag = "eksflow.io/update-config"

// setupSurge returns a cluster on 1.34 whose group web has two nodes on 1.33.
func setupSurge(t *testing.T) *harness {
	cluster := withoutTokenReplay(clusterWithOldGroups("web"))
	cluster.NodeGroups[0].Size = 2
	return setupCluster(t, cluster)
}

func (h *harness) requireUpdateConfig(want *types.NodegroupUpdateConfig, tag string) {
	h.t.Helper()
	group := h.nodeGroup("web")
	require.Equal(h.t, want, group.UpdateConfig)
	require.Equal(h.t, tag, group.Tags[updateConfigTag])
}

func (h *harness) waitForActiveGroup() {
	h.t.Helper()
	eventually(h.t, "web to be ACTIVE", func() bool { return h.nodeGroup("web").Status == types.NodegroupStatusActive })
}

// writtenOperations lists the worker's accepted and refused writes, without their resources.
func (h *harness) writtenOperations() (operations []string) {
	for _, call := range h.awsCalls() {
		if call.Write {
			operations = append(operations, call.Operation)
		}
	}
	return operations
}

var surgedRoll = []string{
	"TagResource", "UpdateNodegroupConfig", "UpdateNodegroupVersion", "UpdateNodegroupConfig", "UntagResource",
}

func TestSurgeOverridesUpdateConfigForOneRoll(t *testing.T) {
	h := setupSurge(t)
	own := &types.NodegroupUpdateConfig{MaxUnavailablePercentage: new(int32(25)), UpdateStrategy: "DEFAULT"}
	must(h.eks.UpdateNodegroupConfig(h.ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &h.name, NodegroupName: new("web"), UpdateConfig: own,
	}))(h)
	h.waitForEvent("UpdateNodegroupConfig", journal.Successful)
	h.waitForActiveGroup()
	h.setUserPolicy(policySelection{files: []string{"plan", "upgrade"}})
	h.upgrade("1.34", "--dry-run", "--max-surge", "50").
		wantOutput("eks:UpdateNodegroupConfig", "eks:UntagResource", "Estimated time: about",
			"~ updateConfig, until the roll ends: maxUnavailablePercentage=25 -> maxUnavailable=2")
	h.setUserPolicy(policySelection{files: []string{"plan", "upgrade"}, keepSids: []string{"OptionalMaxSurge"}})

	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--yes", "--max-surge", "50")
	hold.waitForHits(1)
	h.requireUpdateConfig(&types.NodegroupUpdateConfig{MaxUnavailable: new(int32(2)), UpdateStrategy: "DEFAULT"},
		"maxUnavailablePercentage=25 changed to maxUnavailable=2")
	h.eksflow("status", h.name).wantExit(0).wantOutput(" left, until ")
	h.eksflow("import", h.name).wantExit(0).wantOutput("maxUnavailablePercentage: 25")
	hold.remove()

	run.wantExit(0)
	h.requireUpdateConfig(own, "")
	require.Equal(t, surgedRoll, h.writtenOperations())
	h.requireVersion("1.34")
}

func TestUpdateConfigIsRestoredAfterAKill(t *testing.T) {
	h := setupSurge(t)
	own := h.nodeGroup("web").UpdateConfig
	hang := h.addFault(scenario.Fault{Kind: scenario.HangReply, Operation: "UpdateNodegroupConfig", Times: 1})
	run := h.upgrade("1.34", "--yes", "--max-surge", "100%")

	hang.waitForHits(1)
	h.waitForEvent("UpdateNodegroupConfig", journal.Started)
	h.worker.stop(syscall.SIGKILL)
	h.startWorker()

	run.wantExit(0)
	h.requireUpdateConfig(own, "")
	require.Equal(t, surgedRoll, h.writtenOperations())
}

func TestUpdateConfigIsRestoredByTheRunAfterACancel(t *testing.T) {
	h := setupSurge(t)
	own := h.nodeGroup("web").UpdateConfig
	hold := h.holdOperation("UpdateNodegroupVersion")
	h.upgrade("1.34", "--yes", "--max-surge", "2")
	hold.waitForHits(1)

	cancelled := h.eksflow("cancel", h.name, "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, api.OutcomeCancelled, cancelled.Outcome)
	require.Contains(t, cancelled.Message, "the updateConfig of node group web is not restored: EKS takes no change")
	require.Equal(t, "maxUnavailable=1 changed to maxUnavailable=2", h.nodeGroup("web").Tags[updateConfigTag])

	// It has nothing else to do, and waits for the roll.
	next := h.upgrade("1.34", "--yes").wantOutput("Restore the updateConfig of node group web to maxUnavailable=1")
	hold.remove()
	next.wantExit(0)
	h.requireUpdateConfig(own, "")
	require.Equal(t, surgedRoll, h.writtenOperations())
}
