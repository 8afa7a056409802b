package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecordedStatesStillLoad(t *testing.T) {
	sets, err := filepath.Glob("testdata/recorded/*")
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	for _, set := range sets {
		s, err := Folder(set).load()
		require.NoError(t, err)
		require.NotEmpty(t, s.address())
		require.Contains(t, s.Workers["123456789012"].Principal, ":user/")

		copied := Folder(t.TempDir())
		require.NoError(t, copied.save(s))
		want, err := os.ReadFile(Folder(set).path(stateFile))
		require.NoError(t, err)
		got, err := os.ReadFile(copied.path(stateFile))
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got), "a field was lost or renamed")
	}
}

func FuzzState(f *testing.F) {
	for _, seed := range []string{
		`{"format":1,"port":7233,"workers":{"123456789012":{"principal":"a"}}}`,
		`{"format":1,"workers":null}`, `{"format":3,"port":"a"}`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		folder := Folder(t.TempDir())
		require.NoError(t, os.WriteFile(folder.path(stateFile), data, 0o600))
		s, err := folder.load()
		if err != nil {
			require.Regexp(t, "delete that file|use the newer eksflow", err.Error())
			return
		}
		require.NotNil(t, s.Workers)
	})
}
