//go:build ondemand

package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// shell runs a command in the tester's own environment, so that it uses the Go caches.
func shell(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// requireUpgradeWith upgrades a cluster with only temporal and the programs in bin on PATH.
func (l localInstall) requireUpgradeWith(bin string) {
	l.t.Helper()
	l.install("temporal")
	l.env["PATH"] += string(os.PathListSeparator) + bin
	require.NoError(l.t, os.Remove(filepath.Join(l.dir, "eksflow")))
	require.NoError(l.t, os.Symlink(filepath.Join(bin, "eksflow"), filepath.Join(l.dir, "eksflow")))
	l.addCluster(smallCluster("1.33"))

	l.run("upgrade", l.name, "--to", "1.34", "--yes", "--steady", "0s", "--local").wantExit(0)

	require.Equal(l.t, []string{"control plane 1.34", "kube-proxy", "web 1.34"}, l.startedUpdates())
	l.requireVersion("1.34")
	eventually(l.t, "the background processes to exit", func() bool { return len(l.pids()) == 0 })
}

func TestInstalledFromTheArchive(t *testing.T) {
	l, dist := newLocalInstall(t), t.TempDir()
	shell(t, sandbox.root, "make", "dist", "DIST="+dist)
	sum, name, _ := strings.Cut(strings.TrimSpace(l.readFile(filepath.Join(dist, "SHA256SUMS"))), "  ")
	archive := filepath.Join(dist, name)
	require.Equal(t, sum, fmt.Sprintf("%x", sha256.Sum256([]byte(l.readFile(archive)))))

	shell(t, l.dir, "tar", "-xzf", archive)
	unpacked := filepath.Join(l.dir, strings.TrimSuffix(name, ".tar.gz"))
	for _, file := range []string{
		"LICENSE", "README.md", "docs/local.md", "deploy/iam/upgrade.json", "examples/minimal.yaml",
	} {
		require.FileExists(t, filepath.Join(unpacked, file))
	}
	l.requireUpgradeWith(unpacked)
}

// The clone has what is committed, and is gone before its programs run.
func TestInstalledFromAClone(t *testing.T) {
	l, clone := newLocalInstall(t), t.TempDir()
	shell(t, l.dir, "git", "clone", "file://"+sandbox.root, clone)
	shell(t, clone, "make", "install", "PREFIX="+filepath.Join(l.dir, "prefix"))
	require.NoError(t, os.RemoveAll(clone))
	l.requireUpgradeWith(filepath.Join(l.dir, "prefix", "bin"))
}
