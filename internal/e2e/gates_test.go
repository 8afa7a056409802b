package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// breaksOn is a Deployment whose pods crash on kubelets of one minor.
func breaksOn(name, version string) string {
	return strings.Replace(deployment(name, name, 2), "template: {metadata: {",
		`template: {metadata: {annotations: {sandbox.eksflow.io/breaks-on: "`+version+`"}, `, 1)
}

func checkJob(image string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: {restartPolicy: `+
		`Never, containers: [{name: check, image: %s}]}}}}`, image)
}

// probed is a health endpoint that is well unless the test says otherwise.
func probed(t *testing.T, sick func() bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if sick() {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestFailedGateHoldsBackTheNextStage(t *testing.T) {
	cluster := small("1.32")
	cluster.Manifests = documents(breaksOn("fragile", "1.33"), deployment("hopeless", "broken", 1))
	w := withCluster(t, cluster)
	w.awaitAvailable("fragile", 2)
	var mended atomic.Bool
	url := probed(t, func() bool { return !mended.Load() && len(w.calls("UpdateClusterVersion")) > 0 })

	w.upgrade("1.34", "--yes", "--check-job", w.file("bad.yaml", checkJob("failing"))).exits(4).
		says("Try the health checks", "Job default/eksflow-job-1-", "failed")
	w.eksflow("cancel", w.name).exits(0).says("Nothing was changed")

	w.upgrade("1.34", "--yes", "--check-url", url, "--check-job", w.file("good.yaml", checkJob("smoke")), "--soak",
		"3s", "--timeout", "health=12s").
		exits(4).says("Check health after the control plane's move to 1.33", "url-1 to answer 2xx, not 503")
	require.Equal(t, []string{"control plane 1.33"}, w.updates())

	mended.Store(true)
	blocked := w.eksflow("resume", w.name, "-o", "json").exits(4).report().Blocked
	require.Contains(t, blocked.Cause, "Deployment default/fragile (0 of 2 pods Ready, and had 2 of 2)")
	require.NotContains(t, blocked.Cause, "hopeless", "it was not healthy before")
	require.Equal(t, []string{"control plane 1.33", "kube-proxy", "web 1.33"}, w.updates())

	done := w.eksflow("resume", w.name, "--skip", "-o", "json").exits(6).report()
	require.Len(t, done.Attention, 1)
	require.Regexp(t, "^the health check .* failed, and was skipped$", done.Attention[0])
	w.requireOn("1.34")
	soaks := slices.DeleteFunc(done.Steps, func(s *api.Step) bool { return !strings.HasPrefix(s.Title, "Soak") })
	require.Len(t, soaks, 2)
	require.True(t, w.calls("UpdateClusterVersion")[1].Time.After(soaks[0].EndedAt))
	require.Greater(t, soaks[1].EndedAt.Sub(soaks[1].StartedAt), second)
}

func TestPauseStopsAtASafePointAndAChangedPlanNeedsApproval(t *testing.T) {
	cluster := behind("a", "b")
	w := withCluster(t, cluster)
	hash := w.upgrade("1.34", "--dry-run", "-o", "json").exits(0).report().PlanHash
	hold := w.hold("UpdateNodegroupVersion")
	run := w.upgrade("1.34", "--plan-hash", hash)
	hold.awaitHits(1)
	w.eksflow("resume", w.name).exits(3).says("not waiting to be resumed")
	w.eksflow("pause", w.name).exits(0)
	w.eksflow("status", w.name).exits(0).says("pauses at its next safe point")
	hold.remove()

	run.exits(4).says("The run is paused")
	w.awaitEvent("UpdateNodegroupVersion", journal.Successful)
	require.Equal(t, []string{"a 1.34"}, w.updates())

	_, err := w.eks.CreateAddon(w.ctx,
		&eks.CreateAddonInput{
			ClusterName: &w.name, AddonName: new("aws-ebs-csi-driver"), AddonVersion: new("v1.48.0-eksbuild.2"),
		})
	require.NoError(t, err)
	changed := w.eksflow("resume", w.name, "-o", "json").exits(4).says("Update add-on aws-ebs-csi-driver").report()
	require.Equal(t, api.AwaitingApproval, changed.Phase)
	require.Equal(t, []string{"a 1.34"}, w.updates())
	w.eksflow("approve", w.name, "--plan-hash", hash).exits(3)

	done := w.eksflow("approve", w.name, "--plan-hash", changed.PlanHash, "-o", "json").exits(0).report()
	require.Equal(t, []string{"a 1.34", "aws-ebs-csi-driver", "b 1.34"}, w.updates())
	var actions []string
	for _, intervention := range done.Interventions {
		actions = append(actions, intervention.Action)
	}
	require.Equal(t, []string{"approve", "pause", "resume", "approve"}, actions)
}

func TestSkippedGroupIsLeftAndNamed(t *testing.T) {
	w := withCluster(t, behind("a", "b"))
	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateNodegroupVersion", Resource: "a", Code: "NodeCreationFailure",
		Message: "no node joined",
	})
	w.upgrade("1.34", "--yes").exits(4).says("NodeCreationFailure: no node joined")

	result := w.eksflow("resume", w.name, "--skip", "-o", "json").exits(6).report()
	require.Equal(t, []string{"Roll node group a from 1.33 to 1.34"}, result.Skipped)
	require.Contains(t, result.Attention[0], "1 node not on 1.34")
	require.Equal(t, []string{"a 1.34", "b 1.34"}, w.updates())
}
