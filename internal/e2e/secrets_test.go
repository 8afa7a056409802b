package e2e_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"google.golang.org/protobuf/proto"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const secretMarker = "Marker-7f3a9c51-hunter2"

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{20,}`)

// containsSecret reports whether data has text, in any letter case and under any layers of base64 and gzip.
func containsSecret(data []byte, text string) bool {
	if bytes.Contains(bytes.ToLower(data), bytes.ToLower([]byte(text))) {
		return true
	}
	if zip, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		inflated, _ := io.ReadAll(zip)
		return containsSecret(inflated, text)
	}
	for _, run := range base64Run.FindAll(data, -1) {
		for offset := range 4 {
			inner := make([]byte, len(run))
			n, _ := base64.RawStdEncoding.Decode(inner, run[offset:])
			if containsSecret(inner[:n], text) {
				return true
			}
		}
	}
	return false
}

// history returns every event of the given runs, as the server stores them.
func (h *harness) history(runs ...runJSON) (stored []byte) {
	h.t.Helper()
	for _, run := range runs {
		for events := sandbox.temporal.GetWorkflowHistory(h.ctx, run.WorkflowID, run.RunID, false,
			enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(h.t, err)
			stored, err = proto.MarshalOptions{}.MarshalAppend(stored, event)
			require.NoError(h.t, err)
		}
	}
	require.NotEmpty(h.t, stored)
	return stored
}

func secret(value string) string {
	return `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"login"},"stringData":{"password":"` + value + `"}}`
}

func TestSecretIsInNoHistoryLogPlanOrError(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.addCluster(scenario.Cluster{Version: "1.34"})
	h.startWorker("--log-level", "debug")
	h.aws("secretsmanager", "create-secret", "--name", h.name, "--secret-string", `{"password":"`+secretMarker+`"}`)
	reference := "${secretsmanager:" + h.name + "#password}"

	var runs []runJSON
	var said strings.Builder
	apply := func(code int, template, value string) *process {
		h.writeFile("secret.json", secret(reference))
		h.writeFile("control.yaml", yamlStream(configMap("control", "packed-control-text")))
		chart := h.writeChart("app", "templates/app.yaml", template, "values.yaml", "table: {a: b}\n")
		run := h.apply("manifests: [{name: login, path: secret.json}, {name: control, path: control.yaml}]\n"+
			"releases: [{name: app, namespace: default, chart: "+chart+", harmless: [password], values: {password: '"+
			value+"', table: '"+value+"'}}]", "-o", "json").wantExit(code)
		runs = append(runs, run.decodeRun())
		said.WriteString(run.output())
		return run
	}
	const good = "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\ndata:\n  password: " +
		"{{ b64enc .Values.password }}\n"
	apply(0, good, reference)
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(secretMarker)),
		h.getField("default", "secret/app", "{.data.password}"))
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(secretMarker)),
		h.getField("default", "secret/login", "{.data.password}"))

	// These charts fail with the secret in their error: for any value, only for the real value, and at the API server.
	apply(3, `{{ fail (printf "bad password %s" (upper .Values.password)) }}`, reference).wantOutput("bad password")
	apply(3, `{{ if not (hasPrefix "$" .Values.password) }}{{ fail (replace "-" "" .Values.password) }}{{ end }}`,
		reference).wantOutput("withheld")
	apply(3, "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: bad\n  labels:\n    a: "+
		"'{{ replace \"-\" \" \" .Values.password }}!'\n", reference).wantOutput("Invalid value: (hidden)")
	// The stored values still hold the secret when the file no longer does.
	apply(0, good, "plain")
	apply(2, good, "${ssm:/absent}").wantOutput("there is no secret ssm:/absent")

	history := h.history(runs...)
	require.True(t, containsSecret(history, "packed-control-text"), "the search must see into packed files")
	for place, data := range map[string][]byte{
		"history": history, "output": []byte(said.String()), "log": []byte(h.worker.output()),
	} {
		require.False(t, containsSecret(data, "hunter2"), "the secret is in the %s", place)
	}
	require.False(t, containsSecret([]byte(h.kubectl("get", "configmaps", "-A", "-o", "json")), "hunter2"),
		"the secret is in the inventory")
}

func TestLiteralSecretNeedsEncryption(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34"})
	h.writeFile("secret.json", secret(secretMarker))
	const file = "manifests: [{name: login, path: secret.json}]"
	require.NotContains(t,
		h.apply(file).wantExit(2).wantOutput("secret.json holds a literal secret").output(), secretMarker)
	require.Empty(t, decodeStdout[[]runJSON](h.eksflow("list", h.name, "-o", "json").wantExit(0)))

	key := func(id string) string {
		return id + ":" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(id, 16)))
	}
	withKeys := func(keys string) *harness {
		h.worker.stop(syscall.SIGTERM)
		keyed := h.withEnv(map[string]string{"EKSFLOW_ENCRYPTION_KEYS": keys})
		h.worker = keyed.startWorker()
		return keyed
	}
	old := withKeys(key("k1"))

	// The worker's having a key does not protect what the temporal CLI sends in the clear.
	id := h.name + "-plain"
	h.temporal("execute", "ApplyCluster", id,
		`{"autoApprove":true,"spec":{"name":"`+h.name+`","region":"us-west-2","manifests":[{"name":"login","objects":[`+
			secret(secretMarker)+`]}]}}`).wantExit(1)
	old.eksflow("watch", "--workflow-id", id).wantExit(2).wantOutput("rotate it")
	require.True(t, containsSecret(h.history(runJSON{WorkflowID: id}), secretMarker))
	require.Empty(t, h.kubeWrites())

	waiting := old.eksflow("apply", "-f", h.writeClusterFile(file), "-o", "json").wantExit(4).decodeRun()
	h.eksflow("watch", "--workflow-id", waiting.WorkflowID).wantExit(1).wantOutput(`add the key "k1"`)
	rotated := withKeys(key("k2") + "," + key("k1"))
	rotated.eksflow("approve", h.name).wantExit(0)
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(secretMarker)),
		h.getField("default", "secret/login", "{.data.password}"))

	failure := rotated.apply("version: 1.31", "-o", "json").wantExit(2).wantOutput("would be a downgrade").decodeRun()
	history := h.history(waiting, failure)
	require.False(t, containsSecret(history, secretMarker))
	require.False(t, containsSecret(history, "downgrade"), "failure messages are encrypted too")
}
