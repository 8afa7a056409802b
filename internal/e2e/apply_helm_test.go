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

// revisions asks the real helm CLI for the status of each revision.
func (w *world) revisions(namespace, name string) (statuses []string) {
	w.t.Helper()
	for _, revision := range decoded[[]struct{ Status string }](w.helm("history", name, "-n", namespace, "-o",
		"json").exits(0)) {
		statuses = append(statuses, revision.Status)
	}
	return statuses
}

func (w *world) requireDeployed(image string) {
	w.t.Helper()
	history := w.revisions("shop", "web")
	require.Equal(w.t, "deployed", history[len(history)-1])
	for _, status := range history[:len(history)-1] {
		require.Contains(w.t, []string{"superseded", "failed"}, status)
	}
	require.Equal(w.t, image+" 2", w.get("shop", "deployment/web", "{..image} {.status.readyReplicas}"))
	for _, write := range w.kubeWrites() {
		require.False(w.t, strings.HasPrefix(write, "DELETE") && !strings.Contains(write, "sh.helm.release"),
			"nothing is uninstalled: %s", write)
	}
}

func TestBrokenConnectionInAHelmOperation(t *testing.T) {
	w := withCluster(t, plain())
	for i, broken := range []scenario.Fault{
		{Kind: scenario.KubeLoseReply, Operation: "POST", WritesTo: "deployments"},
		{Kind: scenario.KubeReset, Operation: "PATCH", WritesTo: "deployments"},
		// Helm's own records: the new revision, and then its success.
		{Kind: scenario.KubeLoseReply, Operation: "POST", Resource: "shop/secrets"},
		{Kind: scenario.KubeReset, Operation: "PUT", Resource: "shop/secrets", Skip: 1},
	} {
		broken.Times = 1
		fault, image := w.fault(broken), "web:"+strconv.Itoa(i)
		w.apply(webRelease(image)).exits(0)
		require.Equal(t, 1, fault.hits())
		w.requireDeployed(image)
		require.Len(t, w.revisions("shop", "web"), i+1, "a retry adds no revision")
	}
}

func TestKilledHelmOperationIsRecoveredAndAnothersIsNot(t *testing.T) {
	w := withCluster(t, plain())
	for _, method := range []string{"POST", "PATCH"} {
		write := w.fault(scenario.Fault{Kind: scenario.KubeHold, Operation: method, WritesTo: "deployments"})
		image := "web:" + method
		run := w.apply(webRelease(image))
		write.awaitHits(1)
		w.worker.stop(syscall.SIGKILL)
		write.remove()
		w.helm("list", "-n", "shop", "--pending").exits(0).says("pending-")
		w.startWorker()
		run.exits(0)
		w.requireDeployed(image)
	}

	// The helm CLI takes its turn on the release, and dies at it.
	theirs := w.helm("upgrade", "web", webChart(), "-n", "shop", "--set", "image=broken", "--wait")
	eventually(t, "their upgrade to begin", func() bool {
		require.False(t, theirs.exited(), theirs.output())
		return strings.Contains(w.helm("list", "-n", "shop", "--pending").exits(0).output(), "pending-")
	})
	theirs.stop(syscall.SIGKILL)
	w.writesNothing(func() {
		w.apply(webRelease("web:3"), "--timeout", "item=3s").exits(1).says("another Helm client", "pending-upgrade")
	})
	w.helm("rollback", "web", "-n", "shop").exits(0)
	w.kubectl("delete", "service/web", "-n", "shop")
	w.apply(webRelease("web:PATCH")).exits(0)
	require.Equal(t, "web", w.get("shop", "service/web", "{.metadata.name}"))
}

func TestChartCRDsFollowTheirPolicyAndAreNeverDeleted(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34"})
	file := func(description, policy string) string {
		chart := w.chart("operator", "crds/gears.yaml", documents(crd("gears", description)), "templates/cogs.yaml",
			documents(crd("cogs", "templated")),
			"templates/gear.yaml", "apiVersion: example.com/v1\nkind: Kgears\nmetadata: {name: one}\n")
		return "releases: [{name: operator, namespace: default, chart: " + chart + policy + "}]"
	}
	description := func() string { return w.get("default", "crd/gears.example.com", "{..openAPIV3Schema.description}") }
	w.apply(file("old", "")).exits(0)
	w.apply(file("new", "")).exits(0).says("WARNING crd-policy", "crds: update")
	require.Equal(t, "old", description())
	w.apply(file("new", ", crds: update")).exits(0).says("openAPIV3Schema.description: ", "-> new")
	require.Equal(t, "new", description())

	w.apply("", "--prune").exits(0)
	require.NotContains(t, w.helm("list", "--all").exits(0).output(), "operator")
	require.Equal(t, "cogs.example.com gears.example.com", w.get("default", "crds", "{.items[*].metadata.name}"))
}
