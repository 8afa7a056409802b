package e2e_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func webRelease(image string) string {
	return "releases: [{name: web, namespace: shop, chart: " + webChart() + ", values: {image: '" + image + "'}}]"
}

// revisions returns the status of each revision, according to the Helm CLI.
func (h *harness) revisions(namespace, name string) (statuses []string) {
	h.t.Helper()
	for _, revision := range decodeStdout[[]struct{ Status string }](h.helm("history", name, "-n", namespace, "-o",
		"json").wantExit(0)) {
		statuses = append(statuses, revision.Status)
	}
	return statuses
}

func (h *harness) requireDeployed(image string) {
	h.t.Helper()
	history := h.revisions("shop", "web")
	require.Equal(h.t, "deployed", history[len(history)-1])
	for _, status := range history[:len(history)-1] {
		require.Contains(h.t, []string{"superseded", "failed"}, status)
	}
	require.Equal(h.t, image+" 2", h.getField("shop", "deployment/web", "{..image} {.status.readyReplicas}"))
	for _, write := range h.kubeWrites() {
		require.False(h.t, strings.HasPrefix(write, "DELETE") && !strings.Contains(write, "sh.helm.release"),
			"nothing is uninstalled: %s", write)
	}
}

func TestBrokenConnectionInAHelmOperation(t *testing.T) {
	h := setupCluster(t, basicCluster())
	for i, broken := range []scenario.Fault{
		{Kind: scenario.KubeLoseReply, Operation: "POST", WritesTo: "deployments"},
		{Kind: scenario.KubeReset, Operation: "PATCH", WritesTo: "deployments"},
		// Helm's own records: the new revision, and then its success.
		{Kind: scenario.KubeLoseReply, Operation: "POST", Resource: "shop/secrets"},
		{Kind: scenario.KubeReset, Operation: "PUT", Resource: "shop/secrets", Skip: 1},
	} {
		broken.Times = 1
		fault, image := h.addFault(broken), "web:"+strconv.Itoa(i)
		h.apply(webRelease(image)).wantExit(0)
		require.Equal(t, 1, fault.hits())
		h.requireDeployed(image)
		require.Len(t, h.revisions("shop", "web"), i+1, "a retry adds no revision")
	}
}

func TestOnlyOwnInterruptedHelmOperationIsRecovered(t *testing.T) {
	h := setupCluster(t, basicCluster())
	for _, method := range []string{"POST", "PATCH"} {
		write := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: method, WritesTo: "deployments"})
		image := "web:" + method
		run := h.apply(webRelease(image))
		write.waitForHits(1)
		h.worker.stop(syscall.SIGKILL)
		write.remove()
		h.helm("list", "-n", "shop", "--pending").wantExit(0).wantOutput("pending-")
		h.startWorker()
		run.wantExit(0)
		h.requireDeployed(image)
	}

	// The Helm CLI starts an upgrade of the release, and is killed during it.
	theirs := h.helm("upgrade", "web", webChart(), "-n", "shop", "--set", "image=broken", "--wait")
	eventually(t, "their upgrade to begin", func() bool {
		require.False(t, theirs.hasExited(), theirs.output())
		return strings.Contains(h.helm("list", "-n", "shop", "--pending").wantExit(0).output(), "pending-")
	})
	theirs.stop(syscall.SIGKILL)
	h.requireNoWrites(func() {
		h.apply(webRelease("web:3"), "--timeout", "item=3s").wantExit(1).
			wantOutput("another Helm client", "pending-upgrade")
	})
	h.helm("rollback", "web", "-n", "shop").wantExit(0)
	h.kubectl("delete", "service/web", "-n", "shop")
	h.apply(webRelease("web:PATCH")).wantExit(0)
	require.Equal(t, "web", h.getField("shop", "service/web", "{.metadata.name}"))
}

func TestChartCRDsFollowTheirPolicyAndAreNeverDeleted(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34"})
	file := func(description, policy string) string {
		chart := h.writeChart("operator", "crds/gears.yaml", yamlStream(crd("gears", description)),
			"templates/cogs.yaml",
			yamlStream(crd("cogs", "templated")),
			"templates/gear.yaml", "apiVersion: example.com/v1\nkind: Kgears\nmetadata: {name: one}\n")
		return "releases: [{name: operator, namespace: default, chart: " + chart + policy + "}]"
	}
	description := func() string {
		return h.getField("default", "crd/gears.example.com", "{..openAPIV3Schema.description}")
	}
	h.apply(file("old", "")).wantExit(0)
	h.apply(file("new", "")).wantExit(0).wantOutput("WARNING crd-policy", "crds: update")
	require.Equal(t, "old", description())
	h.apply(file("new", ", crds: update")).wantExit(0).wantOutput("openAPIV3Schema.description: ", "-> new")
	require.Equal(t, "new", description())

	h.apply("", "--prune").wantExit(0)
	require.NotContains(t, h.helm("list", "--all").wantExit(0).output(), "operator")
	require.Equal(t, "cogs.example.com gears.example.com", h.getField("default", "crds", "{.items[*].metadata.name}"))
}
