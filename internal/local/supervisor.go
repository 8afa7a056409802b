package local

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// SupervisorCommand is the hidden command that must call Supervise on the folder that it is given.
const SupervisorCommand = "local-supervisor"

// linger is how long all must be idle. Temporal's list of open runs lags a moment behind.
const linger = 5 * time.Second

func (f Folder) ensureSupervisor() error {
	if f.supervisor().running() {
		return nil
	}
	self, err := findSelf()
	if err != nil {
		return err
	}
	return f.supervisor().start(program{
		args: []string{self, SupervisorCommand, string(f)}, dir: string(f), env: environWithout("AWS_", "EKSFLOW_", "TEMPORAL_"),
	})
}

// Supervise stops the workers and the server once no command runs and no run is open. With the
// server gone it stops the workers too. It starts nothing, as it has nobody's credentials.
func Supervise(ctx context.Context, f Folder) error {
	for lastBusy := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		alone, err := tryLock(f.path(commandsLock), syscall.LOCK_EX)
		if err != nil {
			return err
		}
		if alone == nil {
			lastBusy = time.Now()
			continue
		}
		serving := f.server().running()
		unlock(alone)
		if serving && f.hasOpenRuns(ctx) {
			lastBusy = time.Now()
		}
		if time.Since(lastBusy) > linger {
			if done, err := f.shutDown(ctx); done {
				return err
			}
		}
	}
}

// hasOpenRuns is true in case of doubt.
func (f Folder) hasOpenRuns(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	s, err := f.load()
	if err != nil {
		return true
	}
	c, err := dial(ctx, s.address())
	if err != nil {
		return true
	}
	defer c.Close()
	busy, err := busyQueues(ctx, c)
	return err != nil || len(busy) > 0
}

// shutDown does nothing if a command has come by.
func (f Folder) shutDown(ctx context.Context) (done bool, err error) {
	alone, err := tryLock(f.path(commandsLock), syscall.LOCK_EX)
	if alone == nil {
		return err != nil, err
	}
	defer unlock(alone)
	if info, err := alone.Stat(); err == nil && time.Since(info.ModTime()).Abs() < linger {
		return false, nil
	}
	if err = errors.Join(f.stopWorkers(ctx), f.server().stop(ctx)); err == nil {
		f.removeSocket()
	}
	// The next command must not count on this supervisor, which holds its lock a moment longer.
	return true, errors.Join(err, os.Remove(f.supervisor().pidFile()))
}
