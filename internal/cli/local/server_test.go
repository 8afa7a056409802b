package local

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPortThatIsInUseIsReplaced(t *testing.T) {
	listener, err := net.Listen("tcp", loopback(0))
	require.NoError(t, err)
	defer listener.Close()
	last := listener.Addr().(*net.TCPAddr).Port

	port, err := freePort(last, 0)

	require.NoError(t, err)
	require.NotEqual(t, last, port)
}

func TestSocketOfALongFolderGoesInAPrivateOneThatIsRemoved(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), strings.Repeat("x", maxSocketPath)))
	require.NoError(t, folder.create())

	socket, err := folder.socketPath("")
	require.NoError(t, err)
	require.True(t, isOwnerOnlyDir(filepath.Dir(socket)))
	again, err := folder.socketPath(socket)
	require.NoError(t, err)
	require.Equal(t, socket, again)

	require.NoError(t, os.Chmod(filepath.Dir(socket), 0o750))
	require.False(t, isOwnerOnlyDir(filepath.Dir(socket)))

	require.NoError(t, folder.save(state{Format: format, Socket: socket}))
	folder.removeSocket()
	require.NoDirExists(t, filepath.Dir(socket))
	require.DirExists(t, string(folder))
}

func TestServerGetsNoCredentials(t *testing.T) {
	for _, name := range []string{"AWS_SECRET_ACCESS_KEY", "EKSFLOW_ANY", "TEMPORAL_API_KEY"} {
		t.Setenv(name, "open-sesame")
	}

	require.NotContains(t, strings.Join(serverEnvironment(), "\n"), "open-sesame")
}
