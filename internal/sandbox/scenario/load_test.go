package scenario_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func load(t *testing.T, text string) (scenario.Scenario, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return scenario.Load(path)
}

func wide(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEveryEncodingReadsTheSame(t *testing.T) {
	const clean = "clusters:\n- name: shop\n  version: 1.30\n  manifests: |\n    a: b\n"
	want := scenario.Scenario{Clusters: []scenario.Cluster{{Name: "shop", Version: "1.30", Manifests: "a: b\n"}}}
	for name, text := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":         wide(binary.LittleEndian, "\ufeff"+clean),
		"UTF-16, no BOM": wide(binary.BigEndian, clean),
		"JSON":           `{"clusters":[{"name":"shop","version":1.30,"manifests":"a: b\n"}]}`,
	} {
		got, err := load(t, text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestMistakesNameTheFileAndTheField(t *testing.T) {
	for text, want := range map[string]string{
		"behaviour: {}":                            "line 1: behaviour: unknown field; use one of: seed, behavior",
		"seed: 1\nseed: 2":                         "line 2: seed: already set on line 1",
		"behavior: {addon: 5}":                     `behavior.addon: got "5", want a duration`,
		"behavior: {pageSize: 1.5}":                `behavior.pageSize: got "1.5", want a whole number`,
		"behavior: {pageSize: 0}":                  `behavior.pageSize: got "0", want 1 or more`,
		"faults: [{kind: explode}]":                `faults[0].kind: got "explode", want one of [error throttle`,
		"faults: [{kind: reset, probability: 50}]": `faults[0].probability: got "50", want 0 to 1`,
		"clusters: [{name: a, version: 1.3}]":      `clusters[0].version: got "1.3", want a Kubernetes minor`,
		"clusters: {name: a}":                      "clusters: want a list",
		"seed: 1\n---\nseed: 2":                    "a second document",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "scenario.yaml: ")
	}
}

func TestPastedTextGetsItsFix(t *testing.T) {
	for text, want := range map[string]string{
		"behavior:\n\tpageSize: 1\n":            "tabs",
		"seed: 1\nbehavior:\u00a0x\nfaults: []": "no-break spaces",
		"```yaml\nseed: 1\n```\n":               "Markdown fence",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, want)
	}
}
