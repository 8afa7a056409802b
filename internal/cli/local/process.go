package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/eksflow/eksflow/internal/text"
)

const (
	startTimeout = time.Minute
	// stopTimeout is a little longer than a worker's graceful shutdown.
	stopTimeout = 25 * time.Second
	maxLogBytes = 10 << 20
)

// process is a background program. It holds a lock on NAME.pid, which contains its ID, and logs to NAME.log. A caller
// of its methods must hold the start lock, or the commands lock exclusively.
type process struct {
	folder Folder
	name   string
}

func (f Folder) server() process               { return process{f, "server"} }
func (f Folder) supervisor() process           { return process{f, "supervisor"} }
func (f Folder) worker(account string) process { return process{f, "worker-" + account} }

func (p process) pidFile() string { return p.folder.path(p.name + ".pid") }
func (p process) logFile() string { return p.folder.path(p.name + ".log") }

// isRunning reports whether the process holds its lock. If that is unknown it returns true, so that nothing is started.
func (p process) isRunning() bool {
	lock, err := tryLock(p.pidFile(), syscall.LOCK_EX)
	if lock != nil {
		unlock(lock)
	}
	return lock == nil && !errors.Is(err, os.ErrNotExist)
}

// pid returns the process ID, or zero until the process has written it.
func (p process) pid() int {
	data, _ := os.ReadFile(p.pidFile())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return pid
}

// program describes how to start a process. The lock is its descriptor 3, and files follow that.
type program struct {
	args, env  []string
	dir        string
	files      []*os.File
	attributes *syscall.SysProcAttr
}

// start starts the program, which inherits the lock. It runs in its own session, so a terminal's signals do not reach
// it.
func (p process) start(run program) error {
	lock, err := tryLock(p.pidFile(), syscall.LOCK_EX)
	if err != nil {
		return err
	}
	if lock == nil {
		return fmt.Errorf("another process holds %s", p.pidFile())
	}
	defer lock.Close()
	if info, err := os.Stat(p.logFile()); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(p.logFile(), p.logFile()+".old") // If this fails, the log keeps growing.
	}
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := lock.Truncate(0); err != nil {
		return err
	}

	// The child writes its own ID, since this command could be killed before it did.
	command := exec.Command("/bin/sh",
		append([]string{"-c", `umask 077 && echo $$ >&3 && exec "$0" "$@"`}, run.args...)...)
	command.Dir = run.dir
	command.Env = run.env
	command.Stdout = log
	command.Stderr = log
	command.ExtraFiles = append([]*os.File{lock}, run.files...)
	command.SysProcAttr = cmp.Or(run.attributes, &syscall.SysProcAttr{})
	command.SysProcAttr.Setsid = true
	if err := command.Start(); err != nil {
		return fmt.Errorf("start %s: %w", run.args[0], err)
	}
	go func() { _ = command.Wait() }() // Its lock and its log show how it ended.
	return nil
}

// waitUntilReady waits until the process is ready. It fails if the process exits first.
func (p process) waitUntilReady(ctx context.Context, ready func(context.Context) bool) error {
	return poll(ctx, startTimeout, fmt.Sprintf("the local %s to be ready; see %s", p.name, p.logFile()),
		func() (bool, error) {
			if !p.isRunning() {
				return false, fmt.Errorf("the local %s exited: %s\nSee %s", p.name, p.lastLogLine(), p.logFile())
			}
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			return ready(ctx), nil
		})
}

func (p process) lastLogLine() string {
	data, _ := os.ReadFile(p.logFile())
	log := strings.TrimSpace(string(data))
	return text.Truncate(log[strings.LastIndexByte(log, '\n')+1:], 500)
}

// stop sends SIGTERM to the process group and, after stopTimeout, SIGKILL. It signals only while the lock is held, so
// it never hits another process that reused the ID.
func (p process) stop(ctx context.Context) (err error) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		sent := false
		err = poll(ctx, stopTimeout, "the local "+p.name+" to stop", func() (bool, error) {
			if !p.isRunning() {
				return true, nil
			}
			if pid := p.pid(); pid > 1 && !sent {
				sent = syscall.Kill(-pid, signal) == nil
			}
			return false, nil
		})
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

// isWorkerRunning reports whether an account's worker is alive. Its lock is not enough to tell, since a credential
// helper may have inherited that and outlived the worker.
func (f Folder) isWorkerRunning(account string) bool {
	p := f.worker(account)
	pid := p.pid()
	isDead := pid > 1 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
	return p.isRunning() && !isDead
}

// stopWorker stops an account's worker. If the worker is dead but its lock is still held, it removes the lock file. The
// server's lock file is never removed like that, since it guards the database.
func (f Folder) stopWorker(ctx context.Context, account string) error {
	p := f.worker(account)
	if p.isRunning() && !f.isWorkerRunning(account) {
		return os.Remove(p.pidFile())
	}
	return p.stop(ctx)
}

// stopWorkers stops every worker. It finds them by their lock files, which works even if state.json is lost.
func (f Folder) stopWorkers(ctx context.Context) error {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		account, isWorker := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ".pid"), "worker-")
		if isWorker && filepath.Ext(entry.Name()) == ".pid" {
			err = errors.Join(err, f.stopWorker(ctx, account))
		}
	}
	return err
}

// environWithout returns this process's environment without the variables that have one of the prefixes.
func environWithout(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}
