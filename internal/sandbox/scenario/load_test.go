package scenario

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

func loadText(t *testing.T, text string) (Scenario, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func encodeUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEverySavedFormLoadsTheSameScenario(t *testing.T) {
	const clean = "clusters:\n- name: shop\n  version: 1.30\n  manifests: |\n    a: é\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	want := Scenario{Clusters: []Cluster{{Name: "shop", Version: "1.30", Manifests: "a: é\n"}}}
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM":             "\ufeff" + clean,
		"CRLF":            crlf,
		"UTF-16LE, CRLF":  encodeUTF16(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":        encodeUTF16(binary.BigEndian, "\ufeff"+clean),
		"empty documents": "---\n# header\n---\n" + clean + "---\n",
		"JSON":            `{"clusters":[{"name":"shop","version":1.30,"manifests":"a: é\n"}]}`,
		"JSON with tabs": "{\n\t\"clusters\": [\n\t\t{\"name\": \"shop\", \"version\": \"1.30\", \"manifests\": " +
			"\"a: é\\n\"}\n\t]\n}",
	} {
		got, err := loadText(t, text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestAnEmptyFileIsAnEmptyScenario(t *testing.T) {
	for _, text := range []string{"", "\n", "\ufeff", "# nothing yet\n", "---\n---\n", "{}", "clusters:\n"} {
		got, err := loadText(t, text)
		require.NoError(t, err, "%q", text)
		require.Zero(t, got, "%q", text)
	}
}

func TestTagsDurationsAndAliasesAreDecoded(t *testing.T) {
	got, err := loadText(t, `
behavior: &fast {controlPlane: 1.5s, replayTokens: false, jitter: 0.5}
clusters:
- {name: shop, version: 1.33, behavior: *fast, tags: {team: a, size: 1.50, times: 007}}
faults: [{kind: throttle, for: 1m, times: 0}]
`)
	require.NoError(t, err)
	fast := Behavior{ControlPlane: &Duration{1500 * time.Millisecond}, ReplayTokens: new(false), Jitter: new(0.5)}
	tags := map[string]string{"team": "a", "size": "1.50", "times": "007"}
	require.Equal(t, Scenario{
		Behavior: fast,
		Clusters: []Cluster{{Name: "shop", Version: "1.33", Behavior: fast, Tags: tags}},
		Faults:   []Fault{{Kind: Throttle, For: Duration{time.Minute}}},
	}, got)

	encoded, err := json.Marshal(got.Faults[0])
	require.NoError(t, err)
	require.JSONEq(t, `{"kind": "throttle", "for": "1m0s"}`, string(encoded))
}

func TestDecodingErrorsNameTheFileAndTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"seed: 1\nbehaviour: {}":                   "line 2: field behaviour not found",
		"clusters:\n- name: a\n  nodegroups: []":   "line 3: field nodegroups not found",
		"seed: 1\nseed: 2":                         `line 2: mapping key "seed" already defined at line 1`,
		"behavior:\n  addon: 5":                    `line 2: got "5", want a duration`,
		"behavior:\n  addon: {duration: 5s}":       `line 2: got "", want a duration`,
		"behavior:\n  pageSize: 1.5":               `line 2: pageSize: got "1.5", want a whole number`,
		"behavior: {jitter: &j 0.5}\nseed: *j":     `line 2: seed: got "0.5", want a whole number`,
		"faults:\n- {kind: reset, times: 010}":     `line 2: times: got "010", want a whole number`,
		"faults:\n- {kind: reset, times: '1'}":     "line 2: cannot unmarshal !!str",
		"seed: -1":                                 "line 1: cannot unmarshal !!int",
		"clusters: {name: a}":                      "line 1: cannot unmarshal !!map",
		"clusters:\n- manifests: {kind: Pod}":      "line 2: cannot unmarshal !!map",
		"faults:\n- kind: reset\n-\n- kind: reset": "line 3: an empty list item",
		"seed: 1\n---\nseed: 2":                    "line 3: a second document",
		"seed: 1\nfaults: a: b":                    "line 2: mapping values are not allowed",
	} {
		_, err := loadText(t, text)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "scenario.yaml: ")
	}
}

func TestInvalidValuesNameTheFileAndTheField(t *testing.T) {
	for text, want := range map[string]string{
		"behavior: {pageSize: 0}":                  `behavior.pageSize: got "0", want 1 or more`,
		"faults: [{kind: explode}]":                `faults[0].kind: got "explode", want one of [error throttle`,
		"faults: [{kind: reset, probability: 50}]": `faults[0].probability: got "50", want 0 to 1`,
		"clusters: [{name: a, version: 1.3}]":      `clusters[0].version: got "1.3", want a Kubernetes minor`,
	} {
		_, err := loadText(t, text)
		require.ErrorContains(t, err, "scenario.yaml: "+want)
	}
}

func TestBadLimitsOfNodesNameTheField(t *testing.T) {
	for fields, want := range map[string]string{
		"capacity: {zones: {d: 1}}":                     `capacity.zones: got "d", want one of [a b c]`,
		"capacity: {zones: {a: 1.5}}":                   `a: got "1.5", want a whole number`,
		"capacity: {quota: -1}":                         `capacity.quota: got "-1", want 0 or more`,
		"autoScalingGroups: [{name: b, version: 1.34}]": "want a version no newer than the cluster's",
		"nodeGroups: [{name: b, updateConfig: {maxUnavailable: 1, maxUnavailablePercentage: 5}}]": "want none",
	} {
		_, err := loadText(t, "clusters: [{name: a, version: 1.33, "+fields+"}]")
		require.ErrorContains(t, err, want)
	}
}

func TestUnreadableTextGetsAHint(t *testing.T) {
	for text, want := range map[string]string{
		"behavior:\n\tpageSize: 1\n":                  "tabs",
		"seed: 1\nbehavior:\u00a0x\nfaults: []":       "no-break spaces",
		"```yaml\nseed: 1\n```\n":                     "Markdown fence",
		"faults: [{kind: error, message: caf\xe9}]":   "UTF-8",
		encodeUTF16(binary.LittleEndian, "seed: 1\n"): "byte order mark",
		encodeUTF16(binary.BigEndian, "seed: 1\n"):    "byte order mark",
	} {
		_, err := loadText(t, text)
		require.ErrorContains(t, err, want, "%q", text)
	}
}

func TestEveryFieldHasOneNameAndEveryIntegerIsChecked(t *testing.T) {
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			require.NotEmpty(t, name, field.Name)
			require.Equal(t, name, field.Tag.Get("yaml"), "the file and the control API must agree on %s", field.Name)
			element := field.Type
			for element.Kind() == reflect.Pointer || element.Kind() == reflect.Slice {
				element = element.Elem()
			}
			if value := reflect.Zero(element); value.CanInt() || value.CanUint() {
				require.Contains(t, integerFields, name)
			}
			if element.Kind() == reflect.Struct && element != reflect.TypeFor[Duration]() {
				visit(element)
			}
		}
	}
	visit(reflect.TypeFor[Scenario]())
}
