package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkJob(image string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: {restartPolicy: `+
		`Never, containers: [{name: check, image: %s}]}}}}`, image)
}

// startHealthEndpoint returns the URL of an endpoint that answers 503 while isDown reports true, and otherwise 200.
func startHealthEndpoint(t *testing.T, isDown func() bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if isDown() {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestFailedGateBlocksTheNextStage(t *testing.T) {
	cluster := smallCluster("1.32")
	cluster.Manifests = yamlStream(deploymentCrashingOn("fragile", "1.33"), deployment("hopeless", "broken", 1))
	h := setupCluster(t, cluster)
	h.waitForAvailable("fragile", 2)
	var fixed atomic.Bool
	url := startHealthEndpoint(t, func() bool { return !fixed.Load() && len(h.awsCalls("UpdateClusterVersion")) > 0 })

	h.upgrade("1.34", "--yes", "--check-job", h.writeFile("bad.yaml", checkJob("failing"))).wantExit(4).
		wantOutput("Try the health checks", "Job default/eksflow-job-1-", "failed")
	h.eksflow("cancel", h.name).wantExit(0).wantOutput("Nothing was changed")

	h.upgrade("1.34", "--yes", "--check-url", url, "--check-job", h.writeFile("good.yaml", checkJob("smoke")), "--soak",
		"3s", "--timeout", "health=12s").
		wantExit(4).wantOutput("Check health after the control plane's update to 1.33", "url-1 to answer 2xx, not 503")
	require.Equal(t, []string{"control plane 1.33"}, h.startedUpdates())

	fixed.Store(true)
	blocked := h.eksflow("resume", h.name, "-o", "json").wantExit(4).decodeRun().Blocked
	require.Contains(t, blocked.Cause, "Deployment default/fragile (0 of 2 pods Ready, and had 2 of 2)")
	require.NotContains(t, blocked.Cause, "hopeless", "it was not healthy before")
	require.Equal(t, []string{"control plane 1.33", "kube-proxy", "web 1.33"}, h.startedUpdates())

	done := h.eksflow("resume", h.name, "--skip", "-o", "json").wantExit(6).decodeRun()
	require.Len(t, done.Attention, 1)
	require.Regexp(t, "^the health check .* failed, and was skipped$", done.Attention[0])
	h.requireVersion("1.34")
	soaks := slices.DeleteFunc(done.Steps, func(s *api.Step) bool { return !strings.HasPrefix(s.Title, "Soak") })
	require.Len(t, soaks, 2)
	require.True(t, h.awsCalls("UpdateClusterVersion")[1].Time.After(soaks[0].EndedAt))
	require.Greater(t, soaks[1].EndedAt.Sub(soaks[1].StartedAt), time.Second)
}

func TestPauseStopsAtASafePointAndAChangedPlanNeedsApproval(t *testing.T) {
	cluster := clusterWithOldGroups("a", "b")
	h := setupCluster(t, cluster)
	hash := h.upgrade("1.34", "--dry-run", "-o", "json").wantExit(0).decodeRun().PlanHash
	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--plan-hash", hash)
	hold.waitForHits(1)
	h.eksflow("resume", h.name).wantExit(3).wantOutput("not waiting to be resumed")
	h.eksflow("pause", h.name).wantExit(0)
	h.eksflow("status", h.name).wantExit(0).wantOutput("pauses at its next safe point")
	hold.remove()

	run.wantExit(4).wantOutput("The run is paused")
	h.waitForEvent("UpdateNodegroupVersion", journal.Successful)
	require.Equal(t, []string{"a 1.34"}, h.startedUpdates())

	_, err := h.eks.CreateAddon(h.ctx,
		&eks.CreateAddonInput{
			ClusterName: &h.name, AddonName: new("aws-ebs-csi-driver"), AddonVersion: new("v1.48.0-eksbuild.2"),
		})
	require.NoError(t, err)
	changed := h.eksflow("resume", h.name, "-o", "json").wantExit(4).
		wantOutput("Update add-on aws-ebs-csi-driver").decodeRun()
	require.Equal(t, api.PhaseAwaitingApproval, changed.Phase)
	require.Equal(t, []string{"a 1.34"}, h.startedUpdates())
	h.eksflow("approve", h.name, "--plan-hash", hash).wantExit(3)

	done := h.eksflow("approve", h.name, "--plan-hash", changed.PlanHash, "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, []string{"a 1.34", "aws-ebs-csi-driver", "b 1.34"}, h.startedUpdates())
	var actions []string
	for _, intervention := range done.Interventions {
		actions = append(actions, intervention.Action)
	}
	require.Equal(t, []string{"approve", "pause", "resume", "approve"}, actions)
}

func TestSkippedGroupIsLeftAndNamed(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("a", "b"))
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateNodegroupVersion", Resource: "a", Code: "NodeCreationFailure",
		Message: "no node joined",
	})
	h.upgrade("1.34", "--yes").wantExit(4).wantOutput("NodeCreationFailure: no node joined")

	result := h.eksflow("resume", h.name, "--skip", "-o", "json").wantExit(6).decodeRun()
	require.Equal(t, []string{"Roll node group a from 1.33 to 1.34"}, result.Skipped)
	require.Contains(t, result.Attention[0], "1 node not on 1.34")
	require.Equal(t, []string{"a 1.34", "b 1.34"}, h.startedUpdates())
}
