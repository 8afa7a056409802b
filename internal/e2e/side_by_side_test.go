package e2e_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestFailedAddonLeavesTheOneBesideItToFinish(t *testing.T) {
	const slow, failing = "aws-ebs-csi-driver", "metrics-server"
	cluster := smallCluster("1.33")
	cluster.Addons = append(cluster.Addons, scenario.Addon{Name: slow}, scenario.Addon{Name: failing})
	h := setupCluster(t, cluster)
	hold := h.addFault(scenario.Fault{Kind: scenario.HoldOperation, Operation: "UpdateAddon", Resource: slow})
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateAddon", Resource: failing, Times: 1,
		Code: "ConfigurationConflict", Message: "a field differs",
	})
	args := []string{"--yes", "--addon-versions", "latest"}

	id := h.upgrade("1.34", append(args, "--detach", "-o", "json")...).wantExit(0).decodeRun().WorkflowID
	eventually(t, "one update to fail", func() bool {
		return slices.ContainsFunc(h.queryStatus(id).Steps, func(s *api.Step) bool { return s.State == api.StepFailed })
	})
	h.waitForStep(id, func(s *api.Step) bool { return strings.Contains(s.Title, slow) && len(s.UpdateIDs) > 0 })
	running := h.queryStatus(id).StillRunning
	require.Len(t, running, 1)
	require.Equal(t, slow, running[0].Name)

	hold.remove()
	eventually(t, "the run to end", func() bool { return h.queryStatus(id).Phase == api.PhaseFinished })
	require.Equal(t, api.OutcomeFailed, h.queryStatus(id).Outcome)
	require.Contains(t, h.queryStatus(id).Message, "a field differs")
	require.Len(t, h.addonVersions(slow), 1)
	require.Empty(t, h.awsCalls("UpdateNodegroupVersion"))

	h.upgrade("1.34", args...).wantExit(0)
	require.Len(t, h.addonVersions(slow), 1)
	require.Len(t, h.addonVersions(failing), 1)
}

func TestInsightThatAppearsDuringARollStopsTheNextHop(t *testing.T) {
	h := setupCluster(t, smallCluster("1.32"))
	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--yes", "--steady", "1s")
	h.waitForEvent("UpdateNodegroupVersion", journal.Started)
	require.Len(t, h.awsCalls("StartInsightsRefresh"), 1, "the locked plan keeps the first, and the nodes are old")
	require.NoError(t, sandbox.control.SetInsights(h.ctx, h.name,
		scenario.Insight{Name: "Cluster health issues", Status: "ERROR"}))
	hold.remove()

	run.wantExit(4).wantOutput("Cluster health issues")
	require.NotContains(t, h.startedUpdates(), "control plane 1.34")
}

func TestPauseStopsFargateEvictions(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version:         "1.33",
		FargateProfiles: []scenario.FargateProfile{{Name: "apps", Namespaces: []string{"default"}}},
		Manifests:       deployment("app", "app", 3),
	})
	h.waitForAvailable("app", 3)
	second := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "POST", Resource: "/eviction", Skip: 1})
	run := h.upgrade("1.34", "--yes")
	second.waitForHits(1)
	h.eksflow("pause", h.name).wantExit(0)

	run.wantExit(4).wantOutput("The run is paused")
	second.remove()
	oldNodes := func() int { return strings.Count(h.getField("default", "nodes", "{..kubeletVersion}"), "v1.33") }
	eventually(t, "only the canary's node to be gone", func() bool { return oldNodes() == 2 })

	h.eksflow("resume", h.name).wantExit(0)
	require.Zero(t, oldNodes())
}

func TestFargateWavesSurviveAKill(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version:         "1.33",
		FargateProfiles: []scenario.FargateProfile{{Name: "apps", Namespaces: []string{"default"}}},
		Manifests:       yamlStream(deployment("free", "free", 7), deployment("held", "held", 5), pdb("held", 4)),
	})
	h.waitForAvailable("free", 7)
	h.waitForAvailable("held", 5)
	fewest := h.watchMinReady("app in (free, held)")
	run := h.upgrade("1.34", "--yes", "--max-surge", "3", "--steady", "1s")
	eventually(t, "the first wave", func() bool {
		return len(slices.DeleteFunc(h.kubeRequests(), func(r journal.KubeRequest) bool {
			return !strings.Contains(r.Path, "/free-") || !strings.HasSuffix(r.Path, "/eviction")
		})) > 1
	})
	h.worker.stop(syscall.SIGKILL)
	h.startWorker()

	run.wantExit(0)
	ready := fewest()
	require.Contains(t, []int{4, 5}, ready["free"], "more than one pod goes at once, and at most three")
	require.GreaterOrEqual(t, ready["held"], 4)
	require.NotContains(t, h.getField("default", "nodes", "{..kubeletVersion}"), "v1.33")
}
