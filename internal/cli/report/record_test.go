package report

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestRecordedReportsStillLoad(t *testing.T) {
	files, err := filepath.Glob("testdata/recorded/*/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	says := map[string][]string{
		"upgrade.json": {"Done", "Approvals, pauses and resumes", "Soak on 1.33", "AWS updates"},
		"blocked.json": {"Blocked", "to join and be Ready", "Open for"},
		"fleet.json":   {"canary", "Healthy", "Roll node group web"},
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			saved, err := os.ReadFile(file)
			require.NoError(t, err)
			record, err := Load(file)
			require.NoError(t, err)
			again, err := JSON(record)
			require.NoError(t, err)
			var want, got any
			require.NoError(t, json.Unmarshal(saved, &want))
			require.NoError(t, json.Unmarshal(again, &got))
			require.Equal(t, want, got)
			requireTypesKeepFields(t, record, want)
			for _, render := range []func(*Record) ([]byte, error){Markdown, HTML} {
				page, err := render(record)
				require.NoError(t, err)
				for _, words := range says[filepath.Base(file)] {
					require.Contains(t, string(page), words)
				}
			}

			wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(saved)
			require.NoError(t, err)
			fromWindows, err := parse(file, wide)
			require.NoError(t, err)
			require.Equal(t, record, fromWindows)
		})
	}
}

// requireTypesKeepFields checks that the Go types keep every field of the file, except the parts of a plan that only
// workflows read.
func requireTypesKeepFields(t *testing.T, record *Record, want any) {
	data, err := json.Marshal(record)
	require.NoError(t, err)
	var got any
	require.NoError(t, json.Unmarshal(data, &got))
	requireSuperset(t, "", want, got)
}

var workflowOnlyFields = regexp.MustCompile(`\.plan\.(apply|teardown|upgrade)$`)

// requireSuperset checks that got has every field of want. It may have more.
func requireSuperset(t *testing.T, path string, want, got any) {
	if workflowOnlyFields.MatchString(path) {
		return
	}
	require.IsType(t, want, got, path)
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			requireSuperset(t, path+"."+key, value, got.(map[string]any)[key])
		}
	case []any:
		require.Len(t, got, len(want), path)
		for i, value := range want {
			requireSuperset(t, path+"[]", value, got.([]any)[i])
		}
	default:
		require.Equal(t, want, got, path)
	}
}

func FuzzRecord(f *testing.F) {
	files, err := filepath.Glob("testdata/recorded/*/blocked.json")
	require.NoError(f, err)
	require.NotEmpty(f, files)
	whole, err := os.ReadFile(files[0])
	require.NoError(f, err)
	const head = `{"kind":"Report","formatVersion":1,`
	for _, seed := range []string{
		string(whole), head +
			`"stages":[null,{"clusters":[null,{"name":"a"}]}],"steps":[null],"clusters":[{"plan":{"changes":[{}]}}]}`,
		head + `"goal":"<script>","startedAt":"9999-01-01T00:00:00Z","timeline":[{"end":"0001-01-01T00:00:00Z",` +
			`"waits":[{"for":"eks","end":"2026-01-01T00:00:00Z"}]}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := parse("report.json", data)
		if err != nil {
			require.ErrorContains(t, err, "report.json")
			return
		}
		page, err := HTML(record)
		require.NoError(t, err)
		require.False(t, bytes.Contains(page, []byte("<script")))
		require.LessOrEqual(t, len(Summary(record, 500)), 500)
		_, err = JSON(record)
		require.NoError(t, err)
	})
}
