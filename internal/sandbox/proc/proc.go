// Package proc runs the sandbox's child processes and finds ports for them.
package proc

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Command describes a child process.
type Command struct {
	Path string
	Args []string
	// Env is nearly all of its environment, so that the user's proxies,
	// credentials and Temporal settings do not reach it.
	Env []string
	// Dir is its working folder and home, and holds its log.
	Dir string
}

// Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs a child that ends no later than this process does.
func Start(c Command) (*Process, error) {
	p := &Process{log: filepath.Join(c.Dir, filepath.Base(c.Path)+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p.cmd = exec.Command(c.Path, c.Args...)
	p.cmd.Dir = c.Dir
	p.cmd.Stdout = log
	p.cmd.Stderr = log
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.Dir, "AWS_EC2_METADATA_DISABLED=true"},
		c.Env...)
	p.cmd.SysProcAttr = childAttributes()

	started := make(chan error)
	go func() {
		// The parent-death signal fires when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // ExitError reports the state
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", filepath.Base(c.Path), err)
	}
	return p, nil
}

// Kill ends the child and waits until it is gone. No child has state worth a graceful stop.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	<-p.exited
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// State returns the child's exit state. It is valid once Exited is closed.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// Exited returns a channel that is closed when the child has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitError returns an error that says why the child exited. It is valid once Exited is closed.
func (p *Process) ExitError() error {
	log, _ := os.ReadFile(p.log) // the path is named below in any case
	log = bytes.TrimSpace(log)
	last := log[bytes.LastIndexByte(log, '\n')+1:]
	return fmt.Errorf("%s ended (%s): %.400s; see %s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, last, p.log)
}

// WaitForReady polls until ready returns nil. It fails if the child exits, and kills the child on a timeout.
func (p *Process) WaitForReady(ctx context.Context, ready func(context.Context) error) error {
	var lastErr error
	err := wait.PollUntilContextTimeout(ctx, 75*time.Millisecond, 3*time.Minute, true,
		func(ctx context.Context) (bool, error) {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			lastErr = ready(ctx)
			return lastErr == nil || p.hasExited(), nil
		})
	switch {
	case err == nil && lastErr == nil:
		return nil
	case p.hasExited():
		return p.ExitError()
	}
	p.Kill()
	return fmt.Errorf("%s is not ready (%w): %w; see %s", filepath.Base(p.cmd.Path), err, lastErr, p.log)
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
