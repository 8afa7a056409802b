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

const marker = "Marker-7f3a9c51-hunter2"

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{20,}`)

// reveals looks for text in data, under any layers of base64 and gzip, in any case.
func reveals(data []byte, text string) bool {
	if bytes.Contains(bytes.ToLower(data), bytes.ToLower([]byte(text))) {
		return true
	}
	if zip, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		inflated, _ := io.ReadAll(zip)
		return reveals(inflated, text)
	}
	for _, run := range base64Run.FindAll(data, -1) {
		for offset := range 4 {
			inner := make([]byte, len(run))
			n, _ := base64.RawStdEncoding.Decode(inner, run[offset:])
			if reveals(inner[:n], text) {
				return true
			}
		}
	}
	return false
}

// history is every event of the given runs, as the server stores them.
func (w *world) history(runs ...report) (stored []byte) {
	w.t.Helper()
	for _, run := range runs {
		for events := sandbox.temporal.GetWorkflowHistory(w.ctx, run.WorkflowID, run.RunID, false,
			enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(w.t, err)
			stored, err = proto.MarshalOptions{}.MarshalAppend(stored, event)
			require.NoError(w.t, err)
		}
	}
	require.NotEmpty(w.t, stored)
	return stored
}

func secret(value string) string {
	return `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"login"},"stringData":{"password":"` + value + `"}}`
}

func TestSecretIsInNoHistoryLogPlanOrError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addCluster(scenario.Cluster{Version: "1.34"})
	w.startWorker("--log-level", "debug")
	w.aws("secretsmanager", "create-secret", "--name", w.name, "--secret-string", `{"password":"`+marker+`"}`)
	reference := "${secretsmanager:" + w.name + "#password}"

	var runs []report
	var said strings.Builder
	apply := func(code int, template, value string) *process {
		w.file("secret.json", secret(reference))
		w.file("control.yaml", documents(configMap("control", "packed-control-text")))
		chart := w.chart("app", "templates/app.yaml", template, "values.yaml", "table: {a: b}\n")
		run := w.apply("manifests: [{name: login, path: secret.json}, {name: control, path: control.yaml}]\n"+
			"releases: [{name: app, namespace: default, chart: "+chart+", harmless: [password], values: {password: '"+
			value+"', table: '"+value+"'}}]", "-o", "json").exits(code)
		runs = append(runs, run.report())
		said.WriteString(run.output())
		return run
	}
	const good = "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\ndata:\n  password: " +
		"{{ b64enc .Values.password }}\n"
	apply(0, good, reference)
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(marker)),
		w.get("default", "secret/app", "{.data.password}"))
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(marker)),
		w.get("default", "secret/login", "{.data.password}"))

	// Charts that fail with the secret in their mouths: whatever the value, only with the real one, and
	// at the API server.
	apply(3, `{{ fail (printf "bad password %s" (upper .Values.password)) }}`, reference).says("bad password")
	apply(3, `{{ if not (hasPrefix "$" .Values.password) }}{{ fail (replace "-" "" .Values.password) }}{{ end }}`,
		reference).says("withheld")
	apply(3, "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: bad\n  labels:\n    a: "+
		"'{{ replace \"-\" \" \" .Values.password }}!'\n", reference).says("Invalid value: (hidden)")
	// The stored values still hold the secret when the file no longer does.
	apply(0, good, "plain")
	apply(2, good, "${ssm:/absent}").says("there is no secret ssm:/absent")

	history := w.history(runs...)
	require.True(t, reveals(history, "packed-control-text"), "the search must see into packed files")
	for place, data := range map[string][]byte{
		"history": history, "output": []byte(said.String()), "log": []byte(w.worker.output()),
	} {
		require.False(t, reveals(data, "hunter2"), "the secret is in the %s", place)
	}
	require.False(t, reveals([]byte(w.kubectl("get", "configmaps", "-A", "-o", "json")), "hunter2"),
		"the secret is in the inventory")
}

func TestLiteralSecretNeedsEncryption(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34"})
	w.file("secret.json", secret(marker))
	const file = "manifests: [{name: login, path: secret.json}]"
	require.NotContains(t, w.apply(file).exits(2).says("secret.json holds a literal secret").output(), marker)
	require.Empty(t, decoded[[]report](w.eksflow("list", w.name, "-o", "json").exits(0)))

	key := func(id string) string {
		return id + ":" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(id, 16)))
	}
	withKeys := func(keys string) *world {
		w.worker.stop(syscall.SIGTERM)
		keyed := w.with(map[string]string{"EKSFLOW_ENCRYPTION_KEYS": keys})
		w.worker = keyed.startWorker()
		return keyed
	}
	old := withKeys(key("k1"))

	// The worker's having a key does not protect what the temporal CLI sends in the clear.
	id := w.name + "-plain"
	w.temporal("execute", "ApplyCluster", id,
		`{"autoApprove":true,"spec":{"name":"`+w.name+`","region":"us-west-2","manifests":[{"name":"login","objects":[`+
			secret(marker)+`]}]}}`).exits(1)
	old.eksflow("watch", "--workflow-id", id).exits(2).says("rotate it")
	require.True(t, reveals(w.history(report{WorkflowID: id}), marker))
	require.Empty(t, w.kubeWrites())

	waiting := old.eksflow("apply", "-f", w.spec(file), "-o", "json").exits(4).report()
	w.eksflow("watch", "--workflow-id", waiting.WorkflowID).exits(1).says(`add the key "k1"`)
	rotated := withKeys(key("k2") + "," + key("k1"))
	rotated.eksflow("approve", w.name).exits(0)
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(marker)),
		w.get("default", "secret/login", "{.data.password}"))

	failure := rotated.apply("version: 1.31", "-o", "json").exits(2).says("would be a downgrade").report()
	history := w.history(waiting, failure)
	require.False(t, reveals(history, marker))
	require.False(t, reveals(history, "downgrade"), "failure messages are encrypted too")
}
