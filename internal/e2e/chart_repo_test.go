package e2e_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testChart is a chart of one template, in some versions.
type testChart struct {
	name, template string
	versions       []string
}

// controllerChart returns a chart with one Deployment, whose image's tag is the chart's version. Its value team
// becomes an annotation.
func controllerChart(name, image string, versions ...string) testChart {
	return testChart{name: name, versions: versions, template: fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  labels: {app.kubernetes.io/name: %[1]s}
  annotations: {team: "{{ .Values.team }}"}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/name: %[1]s}}
  template:
    metadata: {labels: {app.kubernetes.io/name: %[1]s}}
    spec:
      containers: [{name: controller, image: "%[2]s:{{ .Chart.Version }}"}]
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
        {matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}]}}}
`, name, image)}
}

func (h *harness) packChart(chart testChart, version string) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, file := range [][2]string{
		{"Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: %s, version: %s}", chart.name, version)},
		{"templates/all.yaml", chart.template},
	} {
		header := &tar.Header{Name: chart.name + "/" + file[0], Mode: 0o644, Size: int64(len(file[1]))}
		require.NoError(h.t, archive.WriteHeader(header))
		must(io.WriteString(archive, file[1]))(h)
	}
	require.NoError(h.t, archive.Close())
	require.NoError(h.t, zipped.Close())
	return packed.Bytes()
}

// serveCharts starts a chart repository, and returns its URL.
func (h *harness) serveCharts(charts ...testChart) string {
	files := map[string][]byte{}
	index := "apiVersion: v1\nentries:\n"
	for _, chart := range charts {
		index += "  " + chart.name + ":\n"
		for _, version := range chart.versions {
			path := fmt.Sprintf("%s-%s.tgz", chart.name, version)
			files["/"+path] = h.packChart(chart, version)
			index += fmt.Sprintf("  - {apiVersion: v2, name: %s, version: %s, urls: [%s]}\n", chart.name, version, path)
		}
	}
	files["/index.yaml"] = []byte(index)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		_, _ = out.Write(files[in.URL.Path])
	}))
	h.t.Cleanup(server.Close)
	return server.URL
}

// helmInstall installs a chart in kube-system with the helm CLI, with a value that a move must keep.
func (h *harness) helmInstall(repo, name, version string) {
	h.t.Helper()
	h.helm("install", name, fmt.Sprintf("%s/%s-%s.tgz", repo, name, version), "-n", "kube-system",
		"--set", "team=platform", "--disable-openapi-validation").wantExit(0)
}

// chartHistory returns the chart version of each revision of a release that was deployed.
func (h *harness) chartHistory(name string) (versions []string) {
	h.t.Helper()
	history := h.helm("history", name, "-n", "kube-system", "-o", "json").wantExit(0)
	for _, revision := range decodeStdout[[]struct{ Status, Chart string }](history) {
		if revision.Status != "failed" {
			versions = append(versions, strings.TrimPrefix(revision.Chart, name+"-"))
		}
	}
	return versions
}

// hookCall is what a hook's URL was told.
type hookCall struct{ Cluster, Hook, Hop, Point string }

// hookReceiver is the service behind some hooks. It acts once for each idempotency key.
type hookReceiver struct {
	url string

	mu    sync.Mutex
	keys  map[string]bool
	calls []hookCall
}

// receiveHooks starts a receiver, which calls act, if set, for each new call.
func (h *harness) receiveHooks(act func(hookCall)) *hookReceiver {
	r := &hookReceiver{keys: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, in *http.Request) {
		var call hookCall
		if json.NewDecoder(in.Body).Decode(&call) != nil {
			return // The worker was killed as it sent.
		}
		key := in.Header.Get("Idempotency-Key")
		assert.NotEmpty(h.t, key)
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.keys[key] {
			r.keys[key] = true
			r.calls = append(r.calls, call)
			if act != nil {
				act(call)
			}
		}
	}))
	h.t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *hookReceiver) received() []hookCall {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// jobForHook returns a hook's Job, with annotations on its pod.
func jobForHook(annotations string) string {
	return `{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {metadata: {annotations: {` +
		annotations + `}}, spec: {restartPolicy: Never, containers: [{name: main, image: hook}]}}}}`
}

// hookJobs returns the hop of each Job that a hook has created, in order.
func (h *harness) hookJobs(hook string) []string {
	hops := h.kubectl("get", "jobs", "-l", "eksflow.io/hook="+hook, "-o",
		`jsonpath={.items[*].metadata.labels.eksflow\.io/hop}`)
	return slices.Sorted(slices.Values(strings.Fields(hops)))
}
