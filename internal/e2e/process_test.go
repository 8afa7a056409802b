package e2e_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

// patience is for a starved machine. It is never what a test measures.
const patience = 100 * time.Second

// patienceAtDefaults is for a run with the default --steady, whose gates take 30 s each.
const patienceAtDefaults = 6 * time.Minute

// buffer can be read while a process writes to it.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

func launch(env []string, path string, args ...string) (*process, error) {
	p := &process{cmd: exec.Command(path, args...), done: make(chan struct{})}
	// The suite is short of CPU, not memory.
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append([]string{"GOGC=400"}, env...), &p.stdout, &p.stderr
	p.cmd.SysProcAttr = diesWithParent()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Tests read the exit code.
		close(p.done)
	}()
	return p, nil
}

func (p *process) exited() bool {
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

// exits waits for the process, and requires its exit code.
func (p *process) exits(code int) *process {
	p.t.Helper()
	return p.exitsWithin(patience, code)
}

func (p *process) exitsWithin(limit time.Duration, code int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.t.Fatalf("%v is still running:\n%s", p.cmd.Args, p.output())
	}
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), "%v:\n%s", p.cmd.Args, p.output())
	return p
}

// says waits until the process has written each text.
func (p *process) says(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(patience); !p.exited() &&
			time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if bytes.Contains([]byte(p.output()), []byte(text)) {
				break
			}
		}
		require.Contains(p.t, p.output(), text)
	}
	return p
}

// report is what eksflow prints with -o json.
type report struct {
	WorkflowID string `json:"workflowId"`
	RunID      string `json:"runId"`
	api.Status
}

func (p *process) report() report {
	p.t.Helper()
	return decoded[report](p)
}

func decoded[T any](p *process) (value T) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.stdout.String()), &value), p.output())
	return value
}

func eventually(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(150 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}
