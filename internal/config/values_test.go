package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

const release = head +
	"releases:\n- name: a\n  namespace: a\n  repo: https://charts.example.com\n  chart: a\n  version: 1.0.0\n"

// sendToWorker returns a file as the worker receives it in a workflow's input.
func sendToWorker(t *testing.T, file api.Cluster) (received validate.Input[api.ApplyInput]) {
	sent, err := json.Marshal(api.ApplyInput{Spec: file})
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(sent, &received))
	return received
}

func TestValuesMeanWhatTheyMeanToHelm(t *testing.T) {
	const values = `ratio: 1.50
numbers: [1.30, 012345678901, 0755, 0o17, 0x1f, 1_000, 1e3, +1, -.5, 1:30, 9007199254740993, "1.30"]
flags: [yes, No, on, OFF, y, n, "yes", True]
keys: {on: a, 1.50: b, 0x10: c, "no": d}
nothing: [~, null, "", "null"]
absent:
dates: [2026-01-02, 2026-01-02T03:04:05Z]
tagged: [!!str 1.50, !!float "1", !!binary aGk=]
base: &base {a: 1, b: 2}
before: {<<: *base, a: 3}
after: {a: 3, <<: *base}
plain: two
  lines

  apart
literal: |2
    indented
  <b> & é
folded: >-
  one
    two
`
	read, err := chartutil.ReadValues([]byte(values))
	require.NoError(t, err)
	want, err := json.Marshal(read)
	require.NoError(t, err)
	for where, body := range map[string]string{
		"in a file": "  valuesFiles: [values.yaml]\n",
		"in place":  "  values:\n    " + strings.ReplaceAll(values, "\n", "\n    "),
	} {
		file, err := load(t, t.TempDir(), release+body, "values.yaml", values)
		require.NoError(t, err, where)
		require.JSONEq(t, string(want), string(sendToWorker(t, file).Value.Spec.Releases[0].Values), where)
	}

	var direct api.ApplyInput
	require.NoError(t, json.Unmarshal([]byte(`{"spec":{"releases":[{"values":{"ratio":1.50}}]}}`), &direct))
	require.JSONEq(t, `{"ratio":1.5}`, string(direct.Spec.Releases[0].Values), "from the temporal CLI")
}

func TestDocumentsOfAValuesFileAreMergedInOrder(t *testing.T) {
	file, err := load(t, t.TempDir(), release+"  valuesFiles: [values.yaml]\n  values: {b: {z: 4}}\n",
		"values.yaml", "---\na: 1\nb: {u: 1, v: 1}\n---\n# nothing\n---\nb: {v: 2}\n---\n")
	require.NoError(t, err)
	require.JSONEq(t, `{"a":1,"b":{"u":1,"v":2,"z":4}}`, string(file.Releases[0].Values))
}

func TestLiteralCredentialIsRefusedWhereItWasWritten(t *testing.T) {
	const body = release + "  valuesFiles: [values.yaml]\n  values: {dsn: 'postgres://app:hunter2@db'}\n"
	const values = "grafana:\n  existingSecret: admin\n  adminPassword: hunter2\n"
	dir := t.TempDir()
	file, err := load(t, dir, body, "values.yaml", values)
	require.ErrorContains(t, err, "cluster.yaml:12: releases[0].values.dsn: it holds a literal secret")
	require.ErrorContains(t, err, "values.yaml:3: grafana.adminPassword: it holds a literal secret")
	require.ErrorContains(t, err, `harmless: ["grafana.adminPassword"]`)
	require.NotContains(t, err.Error(), "hunter2")

	direct := sendToWorker(t, file)
	require.ErrorContains(t, direct.Validate(), "spec.releases[0].values.grafana.adminPassword: holds a literal secret")
	direct.MarkEncrypted()
	require.NoError(t, direct.Validate())

	read, err := config.Read(write(t, dir, "cluster.yaml", body))
	require.NoError(t, err)
	_, err = read.Cluster(config.Options{Encrypted: true})
	require.NoError(t, err)

	_, err = load(t, dir, body+"  harmless: [dsn, grafana.admin]\n")
	require.ErrorContains(t, err, "grafana.adminPassword")
	file, err = load(t, dir, body+"  harmless: [dsn, grafana]\n")
	require.NoError(t, err)
	require.NoError(t, sendToWorker(t, file).Validate())

	_, err = load(t, dir, release+"  valuesFiles: [values.yaml]\n  values: {grafana: {adminPassword: '${ssm:/a}'}}\n")
	require.NoError(t, err, "a literal that is overridden is never sent")
}

func TestSecretsInURLsStayOutOfRequestsAndErrors(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	for address, want := range map[string]string{
		"https://files.example.com/a.yaml?X-Amz-Signature=hunter2":               "holds a literal secret",
		"https://me:hunter2" + strings.Repeat("x", 200) + "@files.example.com/a": "with no password in it",
		"https://${ssm:/host}/a.yaml":                                            "only in the query",
	} {
		_, err := load(t, t.TempDir(), head+"manifests: [{name: a, url: '"+address+"', digest: '"+digest+"'}]")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}

	upgrade := validate.Input[api.UpgradeInput]{
		Value: api.UpgradeInput{Cluster: api.ClusterRef{Name: "shop", Region: "us-west-2"}, Version: 34},
	}
	upgrade.Value.HealthChecks = []api.HealthCheck{
		{Name: "a", URL: "https://shop.example.com/healthz?full=1&token=${ssm:/a}"},
	}
	require.NoError(t, upgrade.Validate())
	upgrade.Value.HealthChecks[0].URL = "https://shop.example.com/healthz?token=hunter2"
	require.ErrorContains(t, upgrade.Validate(), "healthChecks[0].url: has a literal secret")
	upgrade.MarkEncrypted()
	require.NoError(t, upgrade.Validate())
}
