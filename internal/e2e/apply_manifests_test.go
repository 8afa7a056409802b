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

func TestManifestsApplyWhileSomebodyElseUpdatesTheCluster(t *testing.T) {
	cluster := plain()
	cluster.Behavior.Config = lasting(time.Hour)
	w := withCluster(t, cluster)
	_, err := w.eks.UpdateClusterConfig(w.ctx,
		&eks.UpdateClusterConfigInput{Name: &w.name, DeletionProtection: new(true)})
	require.NoError(t, err)
	eventually(t, "UPDATING", func() bool { return w.cluster().Status == types.ClusterStatusUpdating })

	write := w.fault(scenario.Fault{
		Kind: scenario.KubeHold, Operation: "PATCH", Resource: "configmaps/eksflow.manifest",
	})
	run := w.apply("manifests: [{name: app, objects: [" + deployment("app", "app", 1) + "]}]")
	write.awaitHits(1)
	outage := w.fault(scenario.Fault{Kind: scenario.KubeRefuse, Cluster: w.name})
	write.remove()
	run.says("retry")
	outage.remove()

	run.exits(0)
	require.Equal(t, "1", w.get("default", "deployment/app", "{.status.readyReplicas}"))
	require.Equal(t, types.ClusterStatusUpdating, w.cluster().Status)
}

func TestItemsFollowTheirDependenciesThereAndBack(t *testing.T) {
	w := withCluster(t, plain())
	w.create(documents(configMap("theirs", "old"), deployment("target", "app", 1)))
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
		i := slices.IndexFunc(w.kubeWrites(), func(sent string) bool { return strings.HasPrefix(sent, write) })
		require.GreaterOrEqual(t, i, 0, write)
		return i
	}
	const configMaps, deployments = " /api/v1/namespaces/default/configmaps/",
		" /apis/apps/v1/namespaces/default/deployments"

	// A workload that is not ready holds back what depends on it, and nothing else.
	w.apply(file(deployment("db", "broken", 1)), "--timeout", "item=5s").exits(1).
		says("Deployment default/db", "after 5s")
	require.Equal(t, "1", w.get("default", "configmap/aside", "{.data.key}"))
	require.Empty(t, w.get("default", "deployment/web", "{.metadata.name}"))

	w.apply(file(deployment("db", "db", 1), configMap("extra", "1"))).exits(0).says("image: broken -> db")
	require.Less(t, position("POST"+deployments), position("PATCH"+configMaps+"top"))
	require.Equal(t, "patched side", w.get("default", "deployment/target", "{..image}"))

	smaller := file(deployment("db", "db", 1))
	w.apply(smaller).exits(0).says("from manifest base: ConfigMap default/extra")
	w.writesNothing(func() { w.apply(smaller).exits(0).says("Nothing to do", "ConfigMap default/extra") })
	w.apply(smaller, "--prune").exits(0)
	require.Empty(t, w.get("default", "configmap/extra", "{.data.key}"))

	w.apply("", "--prune").exits(0).says("Kept ConfigMap default/theirs", "never deletes a CRD")
	require.Less(t, position("DELETE"+configMaps+"top"), position("DELETE"+deployments+"/web"))
	require.Less(t, position("DELETE"+deployments+"/web"), position("DELETE"+deployments+"/db"))
	require.Equal(t, "target app", w.get("default", "deployments", "{.items[*].metadata.name} {..image}"))
	require.Equal(t, "new", w.get("default", "configmap/theirs", "{.data.key}"))
	require.Empty(t, w.kubectl("get", "configmaps", "-n", "kube-system", "-l", "eksflow.io/inventory", "-o", "name"))
}

func TestConflictsAndImmutableFieldsNeedConsent(t *testing.T) {
	w := withCluster(t, plain())
	file := func(options, app string) string {
		return "manifests: [{name: app, " + options + "objects: [" + app + "]}]"
	}
	app := deployment("app", "app", 1)
	w.apply(file("", app)).exits(0)
	w.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 3}}`, "--field-manager",
		"autoscaler", "--force-conflicts")

	w.writesNothing(func() { w.apply(file("", app)).exits(3).says("autoscaler", ".spec.replicas", "forceConflicts") })
	w.apply(file("forceConflicts: true, ", app)).exits(0)
	require.Equal(t, "1", w.get("default", "deployment/app", "{.spec.replicas}"))

	relabelled := strings.ReplaceAll(app, "app: app", "app: other")
	w.writesNothing(func() {
		w.apply(file("", relabelled)).exits(3).says("spec.selector", "immutable", "recreate: true")
		w.apply(file("", strings.Replace(app, "replicas", "replicsa", 1))).exits(3).says("replicsa")
	})
	w.apply(file("recreate: true, ", relabelled)).exits(0).says("[disruptive]")
	require.Equal(t, "other", w.get("default", "deployment/app", "{.spec.selector.matchLabels.app}"))
}

// webhook serves admission reviews on loopback, once up is set. It denies objects named denied.
func webhook(t *testing.T, up *atomic.Bool, operation, resource string) string {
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
	w := withCluster(t, plain())
	var up atomic.Bool
	file := func(name string) string {
		return "manifests:\n  - {name: policy, objects: [" + webhook(t, &up, "CREATE", "configmaps") + "]}\n" +
			"  - {name: pause, dependsOn: [policy], objects: [" + deployment("pause", name, 1) + "]}\n" +
			"  - {name: app, dependsOn: [pause], objects: [" + configMap(name, "1") + "]}"
	}
	run := w.apply(file("allowed")).says(`failed calling webhook "policy.example.com"`)
	up.Store(true)
	run.exits(0)
	require.Equal(t, "1", w.get("default", "configmap/allowed", "{.data.key}"))

	require.NotContains(t, w.apply(file("denied")).exits(1).says("against policy").output(), "retry")
}

// noise does not compress.
func noise(seed uint64, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestLargeBundleIsAppliedAndATooLargeOneIsRefused(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34"})
	objects := []string{crd("giants", strings.Repeat("a long description ", 16_000))}
	for i := range 48 {
		objects = append(objects, configMap(fmt.Sprint("part-", i), strings.Repeat(noise(uint64(i), 3_000), 25)))
	}
	bundle := documents(objects...)
	require.Greater(t, len(bundle), 5_000_000)
	const file = "manifests: [{name: bundle, path: bundle.yaml}]"

	w.file("bundle.yaml", strings.Repeat(bundle, 10))
	w.apply(file).exits(2).says("limit of 20 MiB", "split it")
	w.file("bundle.yaml", documents(configMap("a", noise(1, 750_000)), configMap("b", noise(2, 750_000))))
	w.apply(file).exits(2).says("the limit is 1900 kB", "download the largest")

	w.file("bundle.yaml", bundle)
	w.apply(file).exits(0)
	require.Greater(t, len(w.get("default", "crd/giants.example.com", "{..openAPIV3Schema.description}")), 256<<10)
	require.Equal(t, 48, strings.Count(w.kubectl("get", "configmaps", "-o", "name"), "part-"))
}

func TestTwoHundredItemsAtTheInlineLimit(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34"})
	file := func(size int) string {
		lines := []string{"manifests:"}
		for i := range 200 {
			name := fmt.Sprint("item-", i)
			w.file(name+".yaml", documents(configMap(name, noise(uint64(i), size))))
			lines = append(lines, fmt.Sprintf("  - {name: %[1]s, path: %[1]s.yaml}", name))
		}
		return strings.Join(lines, "\n")
	}
	w.apply(file(7_100)).exits(2).says("the limit is 1900 kB")
	// Each pass over the items gets its own patience.
	w.apply(file(6_700)).says("Lock the cluster", "to see that nothing is left").exits(0)
	require.Equal(t, 200, strings.Count(w.kubectl("get", "configmaps", "-o", "name"), "item-"))
}
