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
	startPatience = time.Minute
	// stopPatience is a little more than a worker takes to hand its steps back.
	stopPatience = 25 * time.Second
	maxLog       = 10 << 20
)

// process is a background program. It holds NAME.pid locked, with its ID inside, and writes to NAME.log.
// Only the holder of the start lock, or of the commands lock alone, may call its methods.
type process struct {
	folder Folder
	name   string
}

func (f Folder) server() process               { return process{f, "server"} }
func (f Folder) supervisor() process           { return process{f, "supervisor"} }
func (f Folder) worker(account string) process { return process{f, "worker-" + account} }

func (p process) pidFile() string { return p.folder.path(p.name + ".pid") }
func (p process) logFile() string { return p.folder.path(p.name + ".log") }

// running is true in case of doubt, since that starts nothing.
func (p process) running() bool {
	lock, err := tryLock(p.pidFile(), syscall.LOCK_EX)
	if lock != nil {
		unlock(lock)
	}
	return lock == nil && !errors.Is(err, os.ErrNotExist)
}

// pid is zero until the process has written it.
func (p process) pid() int {
	data, _ := os.ReadFile(p.pidFile())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return pid
}

// program is how to run a process. Its files follow the lock, which is descriptor 3.
type program struct {
	args, env  []string
	dir        string
	files      []*os.File
	attributes *syscall.SysProcAttr
}

// start hands the lock to the program itself, in a session of its own, which a terminal's signals do not reach.
func (p process) start(run program) error {
	lock, err := tryLock(p.pidFile(), syscall.LOCK_EX)
	if err != nil {
		return err
	}
	if lock == nil {
		return fmt.Errorf("another process holds %s", p.pidFile())
	}
	defer lock.Close()
	if info, err := os.Stat(p.logFile()); err == nil && info.Size() > maxLog {
		_ = os.Rename(p.logFile(), p.logFile()+".old") // At worst it grows on.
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
	command := exec.Command("/bin/sh", append([]string{"-c", `umask 077 && echo $$ >&3 && exec "$0" "$@"`}, run.args...)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = run.dir, run.env, log, log
	command.ExtraFiles = append([]*os.File{lock}, run.files...)
	command.SysProcAttr = cmp.Or(run.attributes, &syscall.SysProcAttr{})
	command.SysProcAttr.Setsid = true
	if err := command.Start(); err != nil {
		return fmt.Errorf("start %s: %w", run.args[0], err)
	}
	go func() { _ = command.Wait() }() // Its lock and its log tell how it ended.
	return nil
}

// await returns when the process is ready, or has ended.
func (p process) await(ctx context.Context, ready func(context.Context) bool) error {
	return poll(ctx, startPatience, fmt.Sprintf("the local %s to be ready; see %s", p.name, p.logFile()), func() (bool, error) {
		if !p.running() {
			return false, fmt.Errorf("the local %s ended: %s\nSee %s", p.name, p.lastWords(), p.logFile())
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return ready(ctx), nil
	})
}

func (p process) lastWords() string {
	data, _ := os.ReadFile(p.logFile())
	log := strings.TrimSpace(string(data))
	return text.Clip(log[strings.LastIndexByte(log, '\n')+1:], 500)
}

// stop signals only while the lock is held, so never a stranger that was given the same ID.
func (p process) stop(ctx context.Context) (err error) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		sent := false
		err = poll(ctx, stopPatience, "the local "+p.name+" to stop", func() (bool, error) {
			if !p.running() {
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

// workerRunning frees the lock of a dead worker whose credential helper inherited it and lives on.
// The server's lock is never freed, since it guards the database.
func (f Folder) workerRunning(account string) bool {
	p := f.worker(account)
	if !p.running() {
		return false
	}
	if pid := p.pid(); pid > 1 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		return os.Remove(p.pidFile()) != nil
	}
	return true
}

// stopWorkers goes by the locks, which are right even if the state is lost.
func (f Folder) stopWorkers(ctx context.Context) error {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		account, isWorker := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ".pid"), "worker-")
		if isWorker && filepath.Ext(entry.Name()) == ".pid" && f.workerRunning(account) {
			err = errors.Join(err, f.worker(account).stop(ctx))
		}
	}
	return err
}

// environWithout is this process's environment, less the variables that begin so.
func environWithout(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}
