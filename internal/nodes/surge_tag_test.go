package nodes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/observe"
)

func TestRecordedSurgeTagsStillParse(t *testing.T) {
	files, err := filepath.Glob("testdata/recorded/*/surge.tag")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		key, value, _ := strings.Cut(strings.TrimSpace(string(content)), "\n")
		require.Equal(t, key, observe.SurgeTag)
		s, ok := parseSurge(value, groupState{weight: 1})
		require.True(t, ok, file)
		require.Equal(t, surge{since: s.since, zones: s.zones, size: 2, added: 1, originalMax: 2, raisedMax: 3}, s)
	}
}

func FuzzSurgeTag(f *testing.F) {
	for _, seed := range []string{
		"instance=i-1 size=2 max=3 ready=1", "instance=i-1 size=-2 max=3 ready=1", "instance=i-1 size=5 max=3 ready=1",
		"instance= size=2 max=3 ready=1x",
		"size=2 added=-1 max=4 raised=3 since=1790000000 instance=i-1",
		"size=2 added=1 max=2 raised=3 since=1790000000 zones=us-west-2a:1/us-west-2b:1",
		"size=2 added=1 max=2 raised=3 since=1790000000 zones=us-west-2a:-1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, tag string) {
		if s, ok := parseSurge(tag, groupState{weight: 1}); ok && tag != "" {
			require.True(t, s.size >= 0 && s.added > 0 && 0 <= s.originalMax && s.originalMax <= s.raisedMax,
				"no surge has these sizes")
			for _, size := range s.zones {
				require.GreaterOrEqual(t, size, int32(0))
			}
		}
	})
}
