// Package e2e_test runs the built programs against one shared sandbox. Tests assert on the sandbox's journal and on
// the clusters themselves.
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

// sandbox is shared by all tests. Each test has its own identity, task queue and worker in it.
var sandbox struct {
	// root is the repository, bin has the programs under test, and dir has the journal and the logs.
	root, bin, dir string
	env            map[string]string
	control        *control.Client
	temporal       client.Client
}

func TestMain(m *testing.M) {
	code, err := runSuite(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// runSuite builds the programs, runs the tests and checks for data races. It keeps the logs of a run that fails.
func runSuite(m *testing.M) (code int, err error) {
	if sandbox.root, err = filepath.Abs("../.."); err != nil {
		return 0, err
	}
	if sandbox.bin, err = findOrBuildPrograms(); err != nil {
		return 0, err
	}
	if sandbox.dir, err = os.MkdirTemp("", "eksflow-e2e-"); err != nil {
		return 0, err
	}
	code, err = runInSandbox(m)
	err = errors.Join(err, checkRaceLogs(sandbox.dir))
	if code != 0 || err != nil {
		fmt.Fprintln(os.Stderr, "the sandbox's logs are kept in", sandbox.dir)
		return code, err
	}
	return 0, os.RemoveAll(sandbox.dir)
}

// findOrBuildPrograms returns the folder that EKSFLOW_TEST_BIN names, which may be relative to the repository's root.
// If that is unset, it builds into bin/.
func findOrBuildPrograms() (string, error) {
	bin := os.Getenv("EKSFLOW_TEST_BIN")
	if filepath.IsAbs(bin) {
		return bin, nil
	}
	if bin != "" {
		return filepath.Join(sandbox.root, bin), nil
	}
	if out, err := exec.Command("make", "-C", sandbox.root, "build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, out)
	}
	return filepath.Join(sandbox.root, "bin"), nil
}

// runInSandbox starts the sandbox, runs the tests, audits their calls and stops the sandbox.
func runInSandbox(m *testing.M) (int, error) {
	command := exec.Command(programPath("eksflow-sandbox"), "up", "--dir", sandbox.dir,
		"--tools", filepath.Join(sandbox.root, ".tools"), "--scenario", "testdata/quick.yaml")
	command.Env = append(os.Environ(), "GORACE="+raceOptions("sandbox"))
	up, err := startProcess(command)
	if err != nil {
		return 0, err
	}
	defer up.stop(syscall.SIGTERM)
	if sandbox.env, err = waitForSandboxEnv(up); err != nil {
		return 0, err
	}
	sandbox.control = control.New(sandbox.env["AWS_ENDPOINT_URL"])
	sandbox.temporal, err = client.DialContext(context.Background(), client.Options{
		HostPort: sandbox.env["TEMPORAL_ADDRESS"], Logger: discardLogger,
	})
	if err != nil {
		return 0, err
	}
	defer sandbox.temporal.Close()
	code := m.Run()
	return code, auditPermissions(code == 0 && isFullRun())
}

var discardLogger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// isFullRun reports whether no flag leaves out any test.
func isFullRun() bool {
	return !slices.ContainsFunc([]string{"test.run", "test.skip", "test.list"}, func(name string) bool {
		return flag.Lookup(name).Value.String() != ""
	})
}

func waitForSandboxEnv(up *process) (map[string]string, error) {
	var env map[string]string
	var err error
	waitUntil(func() bool {
		env, err = control.ReadEnv(sandbox.dir)
		return err == nil || up.hasExited()
	})
	if err != nil {
		return nil, fmt.Errorf("the sandbox did not start; has `make tools` run? %w\n%s", err, up.stderr.String())
	}
	return env, nil
}

// programPath returns the path of one of our programs or of a pinned tool. It never searches PATH.
func programPath(name string) string {
	if strings.HasPrefix(name, "eksflow") {
		return filepath.Join(sandbox.bin, name)
	}
	return filepath.Join(sandbox.root, ".tools", "bin", name)
}
