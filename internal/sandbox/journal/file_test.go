package journal_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

func TestReadLeavesOutAHalfWrittenLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), journal.EventsFile)
	require.NoError(t, os.WriteFile(path, []byte("{\"cluster\":\"a\"}\n{\"clus"), 0o600))
	events, err := journal.Read[journal.Event](path)
	require.NoError(t, err)
	require.Equal(t, []journal.Event{{Cluster: "a"}}, events)
}
