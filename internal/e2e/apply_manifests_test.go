package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestManifestsApplyWhileTheClusterIsUpdating(t *testing.T) {
	cluster := basicCluster()
	cluster.Behavior.Config = duration(time.Hour)
	h := setupCluster(t, cluster)
	_, err := h.eks.UpdateClusterConfig(h.ctx,
		&eks.UpdateClusterConfigInput{Name: &h.name, DeletionProtection: new(true)})
	require.NoError(t, err)
	eventually(t, "UPDATING", func() bool { return h.cluster().Status == types.ClusterStatusUpdating })

	write := h.addFault(scenario.Fault{
		Kind: scenario.KubeHold, Operation: "PATCH", Resource: "configmaps/eksflow.manifest",
	})
	run := h.apply("manifests: [{name: app, objects: [" + deployment("app", "app", 1) + "]}]")
	write.waitForHits(1)
	outage := h.addFault(scenario.Fault{Kind: scenario.KubeRefuse, Cluster: h.name})
	write.remove()
	run.wantOutput("retry")
	outage.remove()

	run.wantExit(0)
	require.Equal(t, "1", h.getField("default", "deployment/app", "{.status.readyReplicas}"))
	require.Equal(t, types.ClusterStatusUpdating, h.cluster().Status)
}

func TestItemsAreAppliedAndPrunedInDependencyOrder(t *testing.T) {
	h := setupCluster(t, basicCluster())
	h.kubectlApply(yamlStream(configMap("theirs", "old"), deployment("target", "app", 1)))
	const target = "target: {apiVersion: apps/v1, kind: Deployment, name: target}"
	file := func(objects ...string) string {
		return `manifests:
  - {name: top, dependsOn: [web], objects: [` + configMap("top", "1") +
			`, {apiVersion: example.com/v1, kind: Kwidgets, metadata: {name: one}}]}
  - {name: aside, objects: [` + configMap("aside", "1") + `]}
  - {name: base, forceConflicts: true, objects: [` +
			strings.Join(append(objects, crd("widgets", "w"), configMap("theirs", "new")), ", ") + `]}
releases: [{name: web, namespace: default, chart: ` + webChart() + `, dependsOn: [base]}]
patches:
  - {name: args, type: json, ` + target +
			`, apply: [{op: add, path: /spec/template/spec/containers/-, value: {name: side, image: side}}],
     restore: [{op: remove, path: /spec/template/spec/containers/1}]}
  - {name: env, type: strategic, dependsOn: [args], ` + target +
			`, apply: {spec: {template: {spec: {containers: [{name: main, image: patched}]}}}},
     restore: {spec: {template: {spec: {containers: [{name: main, image: app}]}}}}}
`
	}
	position := func(write string) int {
		i := slices.IndexFunc(h.kubeWrites(), func(sent string) bool { return strings.HasPrefix(sent, write) })
		require.GreaterOrEqual(t, i, 0, write)
		return i
	}
	const configMaps, deployments = " /api/v1/namespaces/default/configmaps/",
		" /apis/apps/v1/namespaces/default/deployments"

	// A workload that is not ready blocks the items that depend on it, and no others.
	h.apply(file(deployment("db", "broken", 1)), "--timeout", "item=5s").wantExit(1).
		wantOutput("Deployment default/db", "after 5s")
	require.Equal(t, "1", h.getField("default", "configmap/aside", "{.data.key}"))
	require.Empty(t, h.getField("default", "deployment/web", "{.metadata.name}"))

	h.apply(file(deployment("db", "db", 1), configMap("extra", "1"))).wantExit(0).wantOutput("image: broken -> db")
	require.Less(t, position("POST"+deployments), position("PATCH"+configMaps+"top"))
	require.Equal(t, "patched side", h.getField("default", "deployment/target", "{..image}"))

	smaller := file(deployment("db", "db", 1))
	h.apply(smaller).wantExit(0).wantOutput("from manifest base: ConfigMap default/extra")
	h.requireNoWrites(func() { h.apply(smaller).wantExit(0).wantOutput("Nothing to do", "ConfigMap default/extra") })
	h.apply(smaller, "--prune").wantExit(0)
	require.Empty(t, h.getField("default", "configmap/extra", "{.data.key}"))

	h.apply("", "--prune").wantExit(0).wantOutput("Kept ConfigMap default/theirs", "never deletes a CRD")
	require.Less(t, position("DELETE"+configMaps+"top"), position("DELETE"+deployments+"/web"))
	require.Less(t, position("DELETE"+deployments+"/web"), position("DELETE"+deployments+"/db"))
	require.Equal(t, "target app", h.getField("default", "deployments", "{.items[*].metadata.name} {..image}"))
	require.Equal(t, "new", h.getField("default", "configmap/theirs", "{.data.key}"))
	require.Empty(t, h.kubectl("get", "configmaps", "-n", "kube-system", "-l", "eksflow.io/inventory", "-o", "name"))
}

func TestConflictsAndImmutableFieldsNeedConsent(t *testing.T) {
	h := setupCluster(t, basicCluster())
	file := func(options, app string) string {
		return "manifests: [{name: app, " + options + "objects: [" + app + "]}]"
	}
	app := deployment("app", "app", 1)
	h.apply(file("", app)).wantExit(0)
	h.kubectlApply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app},
  spec: {replicas: 3}}`, "--field-manager",
		"autoscaler", "--force-conflicts")

	h.requireNoWrites(func() {
		h.apply(file("", app)).wantExit(3).wantOutput("autoscaler", ".spec.replicas", "forceConflicts")
	})
	h.apply(file("forceConflicts: true, ", app)).wantExit(0)
	require.Equal(t, "1", h.getField("default", "deployment/app", "{.spec.replicas}"))

	relabelled := strings.ReplaceAll(app, "app: app", "app: other")
	h.requireNoWrites(func() {
		h.apply(file("", relabelled)).wantExit(3).wantOutput("spec.selector", "immutable", "recreate: true")
		h.apply(file("", strings.Replace(app, "replicas", "replicsa", 1))).wantExit(3).wantOutput("replicsa")
	})
	h.apply(file("recreate: true, ", relabelled)).wantExit(0).wantOutput("[disruptive]")
	require.Equal(t, "other", h.getField("default", "deployment/app", "{.spec.selector.matchLabels.app}"))
}

// startWebhook starts an admission webhook on loopback, and returns its configuration. It answers 503 until up is set,
// and denies objects that are named denied.
func startWebhook(t *testing.T, up *atomic.Bool, operation, resource string) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var review admission.AdmissionReview
		if !up.Load() || json.NewDecoder(in.Body).Decode(&review) != nil {
			out.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		review.Response = &admission.AdmissionResponse{
			UID: review.Request.UID, Allowed: review.Request.Name != "denied",
			Result: &metav1.Status{Message: "against policy"},
		}
		_ = json.NewEncoder(out).Encode(review)
	}))
	t.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, `+
		`metadata: {name: policy}, webhooks: [{name: policy.example.com,`+
		` sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}, `+
		`namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}},`+
		` rules: [{apiGroups: [""], apiVersions: [v1], operations: [%s], resources: [%s]}]}]}`, server.URL, ca,
		operation, resource)
}

func TestWebhookThatIsDownIsAwaitedAndOneThatDeniesIsNot(t *testing.T) {
	h := setupCluster(t, basicCluster())
	var up atomic.Bool
	file := func(name string) string {
		return "manifests:\n  - {name: policy, objects: [" + startWebhook(t, &up, "CREATE", "configmaps") + "]}\n" +
			"  - {name: pause, dependsOn: [policy], objects: [" + deployment("pause", name, 1) + "]}\n" +
			"  - {name: app, dependsOn: [pause], objects: [" + configMap(name, "1") + "]}"
	}
	run := h.apply(file("allowed")).wantOutput(`failed calling webhook "policy.example.com"`)
	up.Store(true)
	run.wantExit(0)
	require.Equal(t, "1", h.getField("default", "configmap/allowed", "{.data.key}"))

	require.NotContains(t, h.apply(file("denied")).wantExit(1).wantOutput("against policy").output(), "retry")
}

// randomText returns text that does not compress.
func randomText(seed uint64, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestLargeBundleIsAppliedAndATooLargeOneIsRefused(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34"})
	objects := []string{crd("giants", strings.Repeat("a long description ", 16_000))}
	for i := range 48 {
		objects = append(objects, configMap(fmt.Sprint("part-", i), strings.Repeat(randomText(uint64(i), 3_000), 25)))
	}
	bundle := yamlStream(objects...)
	require.Greater(t, len(bundle), 5_000_000)
	const file = "manifests: [{name: bundle, path: bundle.yaml}]"

	h.writeFile("bundle.yaml", strings.Repeat(bundle, 10))
	h.apply(file).wantExit(2).wantOutput("limit of 20 MiB", "split it")
	h.writeFile("bundle.yaml",
		yamlStream(configMap("a", randomText(1, 750_000)), configMap("b", randomText(2, 750_000))))
	h.apply(file).wantExit(2).wantOutput("the limit is 1900 kB", "download the largest")

	h.writeFile("bundle.yaml", bundle)
	h.apply(file).wantExit(0)
	require.Greater(t, len(h.getField("default", "crd/giants.example.com", "{..openAPIV3Schema.description}")), 256<<10)
	require.Equal(t, 48, strings.Count(h.kubectl("get", "configmaps", "-o", "name"), "part-"))
}

func TestTwoHundredItemsAtTheInlineLimit(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34"})
	file := func(size int) string {
		lines := []string{"manifests:"}
		for i := range 200 {
			name := fmt.Sprint("item-", i)
			h.writeFile(name+".yaml", yamlStream(configMap(name, randomText(uint64(i), size))))
			lines = append(lines, fmt.Sprintf("  - {name: %[1]s, path: %[1]s.yaml}", name))
		}
		return strings.Join(lines, "\n")
	}
	h.apply(file(7_100)).wantExit(2).wantOutput("the limit is 1900 kB")
	// Each pass over the items gets its own timeout.
	h.apply(file(6_700)).wantOutput("Lock the cluster", "to verify that no changes remain").wantExit(0)
	require.Equal(t, 200, strings.Count(h.kubectl("get", "configmaps", "-o", "name"), "item-"))
}
