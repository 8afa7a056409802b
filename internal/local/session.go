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
)

// Session is one command's use of the background processes. They stay up until it exits.
type Session struct {
	// Address is the server's, and UI is the URL of its Web UI.
	Address, UI string

	folder Folder
	say    func(format string, args ...any)
	client client.Client
	// hold is the shared lock, which a collected file would release.
	hold   *os.File
	caller *caller
}

// Open starts the server and the supervisor, unless they are running.
func Open(ctx context.Context, folder Folder, say func(format string, args ...any)) (*Session, error) {
	if err := folder.create(); err != nil {
		return nil, err
	}
	hold, err := awaitLock(ctx, folder.path(commandsLock), syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	s := &Session{folder: folder, say: say, hold: hold}
	return s, s.locked(ctx, func(st *state) error { return s.connect(ctx, st) })
}

func (s *Session) connect(ctx context.Context, st *state) error {
	err := s.ensureServer(ctx, st)
	s.Address, s.UI = st.address(), "http://"+loopback(st.UIPort)
	return err
}

// replaceEarlier stops the processes of an earlier format, and starts this one's server on the same database.
func (s *Session) replaceEarlier(ctx context.Context, st *state, busy bool) error {
	// Nothing is stopped that could not be replaced.
	_, noTemporal := findTemporal()
	_, noWorker := findWorker()
	_, noNetwork := privateNetwork()
	if err := cmp.Or(noTemporal, noWorker, noNetwork); err != nil {
		return err
	}
	if busy {
		s.say("Replacing the server and workers of an earlier eksflow. Each run that they have open waits for: eksflow restart NAME --local")
	}
	if err := errors.Join(s.folder.stopWorkers(ctx), s.folder.server().stop(ctx)); err != nil {
		return err
	}
	return s.connect(ctx, st)
}

// locked does some work with the state, while no other command does.
func (s *Session) locked(ctx context.Context, work func(*state) error) error {
	lock, err := awaitLock(ctx, s.folder.path(startLock), syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock(lock)
	st, err := s.folder.load()
	if err != nil {
		return err
	}
	err = work(&st)
	// A short command could otherwise pass between two of the supervisor's looks.
	return errors.Join(err, os.Chtimes(s.hold.Name(), time.Time{}, time.Now()))
}

// ensureServer starts the supervisor first, so that a command that dies here leaves nothing behind for long.
func (s *Session) ensureServer(ctx context.Context, st *state) (err error) {
	server := s.folder.server()
	if st.address() == "" { // The state is new or was deleted, and with it the way to any server.
		if err := server.stop(ctx); err != nil {
			return err
		}
	}
	down := !server.running()
	if down {
		if _, err := findTemporal(); err != nil {
			return err
		}
	}
	// An earlier supervisor could not read the state that a new server comes with, so would never stop it.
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
	s.client, err = s.folder.awaitServer(ctx, st.address())
	return err
}

// Keep brings back whatever dies, until ctx ends or it cannot.
func (s *Session) Keep(ctx context.Context) error {
	const mostRestarts = 5
	for restarts, last := 0, time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500 * time.Millisecond):
		}
		restarted, err := s.revive(ctx)
		switch {
		case ctx.Err() != nil, err == nil && !restarted:
			continue
		case time.Since(last) > 2*startPatience:
			restarts = 0
		}
		if restarts, last = restarts+1, time.Now(); restarts == mostRestarts || errors.Is(err, errMoved) {
			return errors.Join(err, fmt.Errorf("the background processes do not stay up; their logs are in %s", s.folder))
		}
	}
}

var errMoved = errors.New("the local server has moved to another address")

func (s *Session) revive(ctx context.Context) (restarted bool, err error) {
	err = s.locked(ctx, func(st *state) error {
		if restarted = !s.folder.server().running(); restarted {
			s.say("The local Temporal server has stopped. Starting it again.")
		}
		if err := s.ensureServer(ctx, st); err != nil {
			return err
		}
		if st.address() != s.Address {
			return errMoved
		}
		me := s.caller
		if me == nil || st.Format < format || st.Workers[me.account].Principal != me.Principal || s.folder.workerRunning(me.account) {
			return nil
		}
		restarted = true
		s.say("The local worker has stopped. Starting it again.")
		return s.startWorker(ctx, st)
	})
	return restarted, err
}
