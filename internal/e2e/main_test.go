// Package e2e_test drives the built binaries against one shared sandbox, and
// judges them by the sandbox's journal and by the clusters themselves.
package e2e_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/eksflow/eksflow/internal/sandbox/control"
)

const (
	region  = "us-west-2"
	account = "123456789012"
	// clusterLockType is the workflow type of a cluster's lock, which is not public.
	clusterLockType = "ClusterLock"
)

// sandbox is shared. Each test has its own cluster, identity, task queue and worker in it.
var sandbox struct {
	root, dir string
	env       map[string]string
	control   *control.Client
	temporal  client.Client
}

func TestMain(m *testing.M) {
	code, err := withSandbox(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func withSandbox(m *testing.M) (code int, err error) {
	if sandbox.root, err = filepath.Abs("../.."); err != nil {
		return 0, err
	}
	if out, err := exec.Command("make", "-C", sandbox.root, "build").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("make build: %w\n%s", err, out)
	}
	if sandbox.dir, err = os.MkdirTemp("", "eksflow-e2e-"); err != nil {
		return 0, err
	}
	defer func() {
		if code != 0 || err != nil {
			fmt.Fprintln(os.Stderr, "the sandbox's logs are kept in", sandbox.dir)
			return
		}
		err = os.RemoveAll(sandbox.dir)
	}()

	up, err := startProcess(os.Environ(), programPath("eksflow-sandbox"), "up", "--dir", sandbox.dir, "--scenario",
		"testdata/quick.yaml")
	if err != nil {
		return 0, err
	}
	defer up.stop(syscall.SIGTERM)
	if sandbox.env, err = waitForSandboxEnv(up); err != nil {
		return 0, err
	}
	sandbox.control = control.New(sandbox.env["AWS_ENDPOINT_URL"])
	sandbox.temporal, err = client.DialContext(context.Background(), client.Options{
		HostPort: sandbox.env["TEMPORAL_ADDRESS"], Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	if err != nil {
		return 0, err
	}
	defer sandbox.temporal.Close()
	code = m.Run()
	return code, auditPermissions(code == 0 && isFullRun())
}

func isFullRun() bool {
	return !slices.ContainsFunc([]string{"test.run", "test.skip", "test.list"}, func(name string) bool {
		return flag.Lookup(name).Value.String() != ""
	})
}

func waitForSandboxEnv(up *process) (map[string]string, error) {
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline) &&
		!up.hasExited(); time.Sleep(100 * time.Millisecond) {
		if env, err := control.ReadEnv(sandbox.dir); err == nil {
			return env, nil
		}
	}
	return nil, errors.New("the sandbox did not start; has `make tools` run?\n" + up.stderr.String())
}

// programPath is never looked up on PATH, so only our builds and the pinned tools run.
func programPath(name string) string {
	if strings.HasPrefix(name, "eksflow") {
		return filepath.Join(sandbox.root, "bin", name)
	}
	return filepath.Join(sandbox.root, ".tools", "bin", name)
}
