package e2e_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/workflows/api"
)

// waitTimeout bounds every wait. It allows for an overloaded machine, and no test measures it.
const waitTimeout = 4 * time.Minute

// defaultSteadyTimeout bounds a run with the default --steady, whose gates take 30 s each.
const defaultSteadyTimeout = 6 * time.Minute

// syncBuffer can be read while a process writes to it.
type syncBuffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	done           chan struct{}
}

// startProcess starts a command. It captures the output and ties the process to this one, unless the command has its
// own settings for those.
func startProcess(command *exec.Cmd) (*process, error) {
	p := &process{cmd: command, done: make(chan struct{})}
	// The suite is short of CPU, not memory.
	command.Env = append([]string{"GOGC=400"}, command.Env...)
	if command.Stdout == nil {
		command.Stdout = &p.stdout
		command.Stderr = &p.stderr
	}
	if command.SysProcAttr == nil {
		command.SysProcAttr = killOnParentExit()
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Tests read the exit code.
		close(p.done)
	}()
	return p, nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // It may have ended already.
}

func (p *process) stop(signal syscall.Signal) {
	p.signal(signal)
	<-p.done
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

// wantExit waits for the process to exit, and requires its exit code.
func (p *process) wantExit(code int) *process {
	p.t.Helper()
	return p.wantExitWithin(waitTimeout, code)
}

func (p *process) wantExitWithin(limit time.Duration, code int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.t.Fatalf("%v is still running:\n%s", p.cmd.Args, p.output())
	}
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), "%v:\n%s", p.cmd.Args, p.output())
	return p
}

// wantOutput waits until the process has written each text, and fails the test if it does not.
func (p *process) wantOutput(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		waitUntil(func() bool { return p.hasExited() || strings.Contains(p.output(), text) })
		require.Contains(p.t, p.output(), text)
	}
	return p
}

// runJSON is what eksflow prints with -o json.
type runJSON struct {
	WorkflowID string `json:"workflowId"`
	RunID      string `json:"runId"`
	api.Status
}

func (p *process) decodeRun() runJSON {
	p.t.Helper()
	return decodeStdout[runJSON](p)
}

func decodeStdout[T any](p *process) (value T) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.stdout.String()), &value), p.output())
	return value
}

// waitUntil polls condition for up to waitTimeout, and reports whether it became true. It polls quickly at first, since
// most waits are short.
func waitUntil(condition func() bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.3, Cap: 150 * time.Millisecond, Steps: 100}
	err := backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return condition(), nil })
	return err == nil
}

// eventually fails the test unless condition becomes true. Unlike require.Eventually, it calls condition on the test's
// goroutine, so condition may use require.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !waitUntil(condition) {
		t.Fatalf("waited %s for %s", waitTimeout, what)
	}
}
