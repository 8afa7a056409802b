package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Session is one command's use of the background processes. They keep running until the command exits.
type Session struct {
	// Address is the server's, and UI is the URL of its Web UI.
	Address, UI string

	folder Folder
	logf   func(format string, args ...any)
	client client.Client
	// commandsLock is the shared commands lock. It must stay referenced, since garbage collection would
	// close and release it.
	commandsLock *os.File
	caller       *caller
}

// Open starts the server and the supervisor, unless they are running.
func Open(ctx context.Context, folder Folder, logf func(format string, args ...any)) (*Session, error) {
	if err := folder.create(); err != nil {
		return nil, err
	}
	lock, err := waitForLock(ctx, folder.path(commandsLock), syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	s := &Session{folder: folder, logf: logf, commandsLock: lock}
	return s, s.withState(ctx, func(st *state) error { return s.connect(ctx, st) })
}

func (s *Session) connect(ctx context.Context, st *state) error {
	err := s.ensureServer(ctx, st)
	s.Address = st.address()
	s.UI = "http://" + loopback(st.UIPort)
	return err
}

// replaceOldProcesses stops the processes of an earlier format, and starts this release's server on the same database.
func (s *Session) replaceOldProcesses(ctx context.Context, st *state, busy bool) error {
	// Stop nothing unless it can be replaced.
	_, temporalErr := findTemporal()
	_, workerErr := findWorker()
	_, namespaceErr := probeNamespace()
	if err := cmp.Or(temporalErr, workerErr, namespaceErr); err != nil {
		return err
	}
	if busy {
		s.logf("Replacing the server and workers of an earlier eksflow. Each of their open runs then needs: " +
			"eksflow restart NAME --local")
	}
	if err := errors.Join(s.folder.stopWorkers(ctx), s.folder.server().stop(ctx)); err != nil {
		return err
	}
	return s.connect(ctx, st)
}

// withState loads the state and calls work, while holding the start lock.
func (s *Session) withState(ctx context.Context, work func(*state) error) error {
	lock, err := waitForLock(ctx, s.folder.path(startLock), syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock(lock)
	st, err := s.folder.load()
	if err != nil {
		return err
	}
	err = work(&st)
	// Touch the commands lock, since the supervisor could otherwise miss a short command between two checks.
	return errors.Join(err, os.Chtimes(s.commandsLock.Name(), time.Time{}, time.Now()))
}

// ensureServer starts the supervisor and the server unless they are running. The supervisor goes first, so that it
// cleans up if the command dies here.
func (s *Session) ensureServer(ctx context.Context, st *state) (err error) {
	server := s.folder.server()
	if st.address() == "" { // The state is new or was deleted, so a running server could not be reached.
		if err := server.stop(ctx); err != nil {
			return err
		}
	}
	down := !server.isRunning()
	if down {
		if _, err := findTemporal(); err != nil {
			return err
		}
	}
	// An earlier release's supervisor cannot read the new state, so it would never stop the new server.
	if down && st.Format < format {
		if err := s.folder.supervisor().stop(ctx); err != nil {
			return err
		}
	}
	if err := s.folder.ensureSupervisor(); err != nil {
		return err
	}
	if down {
		if err := s.folder.startServer(ctx, st); err != nil {
			return err
		}
	}
	if s.client != nil {
		if !down {
			return nil
		}
		s.client.Close()
	}
	s.client, err = s.folder.waitForServer(ctx, st.address())
	return err
}

// Monitor restarts the server and the worker whenever they die, until ctx ends. It returns an error if they keep dying.
func (s *Session) Monitor(ctx context.Context) error {
	const maxRestarts = 5
	restarts := 0
	lastRestart := time.Now()
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		restarted, err := s.restartDeadProcesses(ctx)
		if err == nil && !restarted {
			return false, nil
		}
		if time.Since(lastRestart) > 2*startTimeout {
			restarts = 0
		}
		restarts++
		lastRestart = time.Now()
		if restarts == maxRestarts || errors.Is(err, errAddressChanged) {
			return false, errors.Join(err,
				fmt.Errorf("the background processes keep exiting; their logs are in %s", s.folder))
		}
		return false, nil
	})
	if ctx.Err() == nil {
		return err
	}
	return nil
}

var errAddressChanged = errors.New("the local server has moved to another address")

// restartDeadProcesses restarts the server and this command's worker if they have died.
func (s *Session) restartDeadProcesses(ctx context.Context) (restarted bool, err error) {
	err = s.withState(ctx, func(st *state) error {
		restarted = !s.folder.server().isRunning()
		if restarted {
			s.logf("The local Temporal server has stopped. Starting it again.")
		}
		if err := s.ensureServer(ctx, st); err != nil {
			return err
		}
		if st.address() != s.Address {
			return errAddressChanged
		}
		current := s.caller
		if current == nil || st.Format < format || st.Workers[current.account].Principal != current.Principal ||
			s.folder.isWorkerRunning(current.account) {
			return nil
		}
		restarted = true
		s.logf("The local worker has stopped. Starting it again.")
		return s.startWorker(ctx, st)
	})
	return restarted, err
}
