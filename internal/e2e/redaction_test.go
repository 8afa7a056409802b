package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// dryRunWithoutLeak makes a dry run, and requires that no output, history or log has the secret. It returns the
// printed plan.
func (h *harness) dryRunWithoutLeak(code int, file string) string {
	h.t.Helper()
	summary := h.writeFile("summary.md", "")
	run := h.apply(file, "--dry-run", "-o", "json", "--summary", summary).wantExit(code)
	written, err := os.ReadFile(summary)
	require.NoError(h.t, err)
	printed := h.eksflow("status", "--workflow-id", run.decodeRun().WorkflowID)
	<-printed.done
	for place, data := range map[string][]byte{
		"history": h.history(run.decodeRun()), "output": []byte(run.output() + printed.output()), "summary": written,
		"log": []byte(h.worker.output()),
	} {
		require.False(h.t, containsSecret(data, "hunter2"), "the secret is in the %s", place)
	}
	return run.output() + printed.output()
}

func TestSensitiveValuesAreRedacted(t *testing.T) {
	t.Parallel()
	shared := newHarness(t)
	shared.addCluster(scenario.Cluster{
		Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons: []scenario.Addon{{Name: "vpc-cni", ConfigurationValues: `{"env":{"A":"` + secretMarker + `"}}`}},
	})
	shared.startWorker("--log-level", "debug")
	const pod = `{containers: [{name: main, image: web, args: [` + secretMarker + `], env: [{name: DB, value: ` +
		secretMarker + `}]}]`
	shared.kubectl("apply", "-f", shared.writeFile("live.yaml", yamlStream(
		configMap("settings", secretMarker),
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: `+
			`{matchLabels: {a: b}},`+
			` template: {metadata: {labels: {a: b}}, spec: `+pod+`}}}}`,
		`{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: `+pod+
			`, restartPolicy: Never}}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: `+pod+`}}`,
	)))
	shared.aws("ssm", "put-parameter", "--name", "/"+shared.name, "--type", "SecureString", "--value", secretMarker)
	reference := "${ssm:/" + shared.name + "}"

	anchors := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nx0: &a0 " + strings.Repeat("x", 200_000) + "\n"
	for i := 1; i <= 3; i++ {
		anchors += fmt.Sprintf("x%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	paths := map[string]string{"/note.yaml": configMap("note", "signed"), "/anchors.yaml": anchors, "/healthz": ""}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		content, found := paths[in.URL.Path]
		switch {
		case in.URL.Path == "/index.yaml":
			_, _ = io.WriteString(out,
				"entries: {web: [{name: web, version: 1.0.0, urls: ['expired.tgz?sig="+secretMarker+"']}]}")
		case !found || in.URL.Query().Get("sig") != secretMarker:
			out.WriteHeader(http.StatusForbidden)
		default:
			_, _ = io.WriteString(out, content)
		}
	}))
	t.Cleanup(server.Close)
	download := func(path string) string {
		return fmt.Sprintf("manifests: [{name: a, url: '%s%s?sig=%s', digest: '%s'}]", server.URL, path, reference,
			digestOf(paths[path]))
	}

	t.Run("a plan shows what changes, and no live value", func(t *testing.T) {
		shown := shared.forSubtest(t).dryRunWithoutLeak(0, `addons: [{name: vpc-cni,
  configurationValues: {env: {A: new}}}]
manifests: [{name: settings, forceConflicts: true, objects: [`+configMap("settings", "public")+`]}]
patches:
  - name: log
    target: {apiVersion: apps/v1, kind: Deployment, name: web}
    type: strategic
    apply: {spec: {template: {spec: {containers: [{name: main, image: web2, env: [{name: LOG_LEVEL, value: debug}]}]}}}}
`)
		for _, line := range []string{
			"env[LOG_LEVEL].value: debug", "image: web -> web2", "data.key: (hidden) -> public",
			"configurationValues.env.A: (hidden) -> new",
		} {
			require.Contains(t, shown, line)
		}
	})

	t.Run("a refusal does not quote the live object", func(t *testing.T) {
		shown := shared.forSubtest(t).dryRunWithoutLeak(3, `patches:
  - {name: job, target: {apiVersion: batch/v1, kind: Job, name: once}, apply: {spec: {template: {spec: {hostname: a}}}}}
  - name: pod
    target: {apiVersion: v1, kind: Pod, name: bare}
    type: strategic
    apply: {spec: {containers: [{name: main, env: [{name: A, value: b}]}]}}
  - {name: mistyped, target: {apiVersion: apps/v1, kind: Deployment, name: web}, apply: {spec: {replicas: two}}}
`)
		for _, cause := range []string{"field is immutable", "pod updates may not change", "cannot unmarshal string"} {
			require.Contains(t, shown, cause)
		}
	})

	t.Run("a literal password in values needs encryption, whoever starts the run", func(t *testing.T) {
		h := shared.forSubtest(t)
		release := "releases: [{name: app, namespace: default, chart: " + h.writeChart("empty") +
			", values: {adminPassword: hunter2, size: 3}"
		require.NotContains(t,
			h.apply(release+"}]").wantExit(2).wantOutput("values.adminPassword", "holds a literal secret").output(),
			"hunter2")
		planned := h.apply(release+", harmless: [adminPassword]}]", "--dry-run").wantExit(0)
		require.NotContains(t,
			planned.wantOutput("values.adminPassword: (hidden)", "values.size: 3").output(), "hunter2")

		id := h.name + "-plain"
		h.temporal("execute", "ApplyCluster", id,
			`{"autoApprove":true,"spec":{"name":"`+h.name+`","region":"us-west-2","releases":[`+
				`{"name":"a","namespace":"a","repo":"`+server.URL+
				`","chart":"web","version":"1.0.0","values":{"adminPassword":"hunter2"}}]}}`).wantExit(1)
		h.eksflow("watch", "--workflow-id", id).wantExit(2).wantOutput("values.adminPassword", "rotate it")
	})

	t.Run("a signed address is used, and never shown", func(t *testing.T) {
		h := shared.forSubtest(t)
		require.Contains(t, h.dryRunWithoutLeak(0, download("/note.yaml")), "ConfigMap default/note")
		require.Contains(t, h.dryRunWithoutLeak(2, download("/expired.yaml")), server.URL+"/expired.yaml answered 403")
		listed := "releases: [{name: web, namespace: default, repo: '" + server.URL + "', chart: web, version: 1.0.0}]"
		require.Contains(t, h.dryRunWithoutLeak(2, listed), server.URL+"/expired.tgz answered 403")

		id := h.name + "-check"
		h.temporal("execute", "CheckCluster", id, `{`+h.clusterJSON()+`,"version":"1.34","stage":"one",`+
			`"healthChecks":[{"name":"web","url":"`+server.URL+`/healthz?sig=`+reference+`"}]}`).wantExit(0)
		require.False(t, containsSecret(h.history(runJSON{WorkflowID: id}), "hunter2"))
	})

	t.Run("a chart's objects show nothing that it made from a secret", func(t *testing.T) {
		h := shared.forSubtest(t)
		chart := h.writeChart("note", "templates/a.yaml",
			yamlStream(configMap("made", "{{ replace `-` `` .Values.text }}")))
		release := func(text string) string {
			return "releases: [{name: note, namespace: default, chart: " + chart + ", values: {text: '" + text + "'}}]"
		}
		h.apply(release(reference)).wantExit(0)
		require.Contains(t, h.dryRunWithoutLeak(0, release("more"+reference)),
			"ConfigMap default/made data.key: (hidden) -> (hidden)")
	})

	t.Run("a chart gets its values as from helm", func(t *testing.T) {
		h := shared.forSubtest(t)
		const text = "{{ range $k, $v := .Values }}{{ $k }}={{ kindOf $v }}:{{ $v }} {{ end }}"
		chart := h.writeChart("kinds", "templates/a.yaml", yamlStream(configMap("'{{ .Release.Name }}'", text)))
		values := h.writeFile("kinds.yaml", "ratio: 1.50\nbytes: 1000000\naccount: 012345678901\non: off\n")
		h.helm("install", "theirs", chart, "-f", values).wantExit(0)
		h.apply("releases: [{name: ours, namespace: default, chart: " + chart + ", valuesFiles: [kinds.yaml]}]").
			wantExit(0)
		got := h.getField("default", "configmap/ours", "{.data.key}")
		require.Contains(t, got, "ratio=float64:1.5")
		require.Equal(t, h.getField("default", "configmap/theirs", "{.data.key}"), got)
	})

	t.Run("the worker refuses anchors that it downloads or renders", func(t *testing.T) {
		h := shared.forSubtest(t)
		h.apply(download("/anchors.yaml")).wantExit(2).wantOutput("with its anchors expanded", "limit of 8 MiB")
		chart := h.writeChart("anchors", "templates/a.yaml",
			anchors+"# {{ lookup `v1` `Namespace` `` `default` | len }}\n")
		h.apply("releases: [{name: anchors, namespace: default, chart: " + chart + "}]").wantExit(3).
			wantOutput("with its anchors expanded")
	})
}
