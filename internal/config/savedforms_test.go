package config_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/workflows/api"
)

// savedForms returns the ways in which editors, shells and generators save the same YAML document.
func savedForms(t *testing.T) map[string]func(string) string {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
			require.NoError(t, err)
			return encoded
		}
	}
	toJSON := func(s string) string {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(s), &value))
		data, err := json.MarshalIndent(value, "", "\t")
		require.NoError(t, err)
		return string(data) + "\n"
	}
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	escape := strings.NewReplacer("/", `\/`, "ë", `\u00eb`, "🚀", `\ud83d\ude80`).Replace
	return map[string]func(string) string{
		"UTF-8 BOM":            func(s string) string { return "\ufeff" + s },
		"UTF-16 little-endian": utf16(unicode.LittleEndian),
		"UTF-16 big-endian":    utf16(unicode.BigEndian),
		"CRLF":                 crlf,
		"CR":                   strings.NewReplacer("\n", "\r").Replace,
		"no final newline":     func(s string) string { return strings.TrimSuffix(s, "\n") },
		"blank lines":          func(s string) string { return "\n\n" + s + "\n\n" },
		"comments and ---":     func(s string) string { return "# top\n---\n" + s + "# end\n---\n" },
		"end marker":           func(s string) string { return "---\n" + s + "...\n" },
		"JSON with tabs":       toJSON,
		"JSON with escapes":    func(s string) string { return escape(toJSON(s)) },
		"JSON from PowerShell": func(s string) string { return utf16(unicode.LittleEndian)(crlf(toJSON(s))) },
	}
}

const (
	cleanCluster = head + `account: "012345678901"
version: "1.30"
tags: {owner: "Zoë", build: "007"}
nodeGroups:
  - {name: a, capacityType: SPOT, labels: {spot: "true"}}
  - {name: b, capacityType: SPOT, labels: {spot: "true"}}
manifests: [{name: app, path: app.yaml}]
releases:
  - {name: web, namespace: web, repo: "https://example.com", chart: web, version: "1.10", valuesFiles: [values.yaml],
      values: {debug: false}}
`
	cleanManifest = "apiVersion: v1\nkind: ConfigMap\ndata:\n  text: |\n    one\n    two\nmetadata:\n  name: app\n"
	cleanValues   = "motd: |\n  Zoë 🚀\n  a/b\nratio: 1.5\nreplicas: 3\n"
	cleanFleet    = `apiVersion: eksflow/v1
kind: Fleet
name: all
version: "1.30"
stages:
  - name: canary
    soak: 24h
    windows: [{days: [Tue], start: "22:00", end: "04:00", timeZone: Europe/Berlin}]
    clusters: [{name: dev, region: us-west-2}]
`
)

func TestSavedFormsOfClusterManifestAndValuesFilesGiveTheSameSpec(t *testing.T) {
	want, err := load(t, t.TempDir(), cleanCluster, "app.yaml", cleanManifest, "values.yaml", cleanValues)
	require.NoError(t, err)
	require.Equal(t, "1.30", want.Version.String())
	require.JSONEq(t, `{"debug":false,"motd":"Zoë 🚀\na/b\n","ratio":1.5,"replicas":3}`,
		string(want.Releases[0].Values))

	forms := savedForms(t)
	forms["unquoted scalars"] = strings.NewReplacer(`"012345678901"`, "012345678901", `"1.30"`, "1.30", `"1.10"`,
		"1.10", `"007"`, "007", `"true"`, "true", "false", "no").Replace
	forms["anchors"] = strings.NewReplacer("nodeGroups:",
		"x-spot: &spot {name: x, capacityType: SPOT, labels: {spot: 'true'}}\nnodeGroups:",
		`capacityType: SPOT, labels: {spot: "true"}`, "<<: *spot").Replace
	for name, save := range forms {
		got, err := load(t, t.TempDir(), save(cleanCluster), "app.yaml", save(cleanManifest), "values.yaml",
			save(cleanValues))
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestSavedFormsOfAFleetFileGiveTheSameFleet(t *testing.T) {
	loadFleet := func(name, content string) api.Fleet {
		file, err := config.Read(write(t, t.TempDir(), "fleet.yaml", content))
		require.NoError(t, err, name)
		require.Equal(t, api.FleetKind, file.Kind(), name)
		fleet, err := file.Fleet(config.Options{})
		require.NoError(t, err, name)
		return fleet
	}
	want := loadFleet("clean", cleanFleet)
	for name, save := range savedForms(t) {
		require.Equal(t, want, loadFleet(name, save(cleanFleet)), name)
	}
}

func TestFileInAnotherEncodingIsNamedWithTheFix(t *testing.T) {
	for _, name := range []string{"cluster.yaml", "app.yaml", "values.yaml"} {
		dir := t.TempDir()
		_, err := load(t, dir, cleanCluster, "app.yaml", cleanManifest, "values.yaml", cleanValues, name,
			"a: b\nowner: Zo\xeb\n")
		require.ErrorContains(t, err, filepath.Join(dir, name)+": line 2 is not text in UTF-8")
		require.ErrorContains(t, err, "save the file as UTF-8")
	}
}
