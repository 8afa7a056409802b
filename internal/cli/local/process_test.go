package local

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// childVariable makes the test binary act as a background process.
const childVariable = "EKSFLOW_TEST_CHILD"

func TestMain(m *testing.M) {
	switch os.Getenv(childVariable) {
	case "serve":
		<-time.After(time.Minute) // Tests stop it long before.
	case "crash":
		fmt.Println("starting\nthe port is taken")
	default:
		m.Run()
	}
}

func startChild(t *testing.T, p process, behaviour string) {
	self, err := findSelf()
	require.NoError(t, err)
	require.NoError(t, p.start(program{
		args: []string{self}, env: []string{childVariable + "=" + behaviour, "GORACE=atexit_sleep_ms=0"},
	}))
	t.Cleanup(func() { require.NoError(t, p.stop(context.Background())) })
}

// holdLock takes a lock until the test ends, as another process would.
func holdLock(t *testing.T, path string, mode int) *os.File {
	lock, err := tryLock(path, mode)
	require.NoError(t, err)
	require.NotNil(t, lock)
	t.Cleanup(func() { unlock(lock) })
	return lock
}

func TestProcessRunsOnceUntilItIsStopped(t *testing.T) {
	server := Folder(t.TempDir()).server()
	require.False(t, server.isRunning())

	startChild(t, server, "serve")
	require.NoError(t, server.waitUntilReady(t.Context(), func(context.Context) bool { return server.pid() > 0 }))
	require.ErrorContains(t, server.start(program{}), "another process holds")

	require.NoError(t, server.stop(t.Context()))
	require.False(t, server.isRunning())
}

func TestProcessThatExitsEarlyIsReportedWithItsLastLogLine(t *testing.T) {
	server := Folder(t.TempDir()).server()
	startChild(t, server, "crash")

	err := server.waitUntilReady(t.Context(), func(context.Context) bool { return false })

	require.ErrorContains(t, err, "the local server exited: the port is taken\nSee "+server.logFile())
}

func TestWorkersAreStoppedWithoutAStateFileAndTheServerIsLeft(t *testing.T) {
	folder := Folder(t.TempDir())
	for _, p := range []process{folder.worker("1"), folder.worker("2"), folder.server()} {
		startChild(t, p, "serve")
	}

	require.NoError(t, folder.stopWorkers(t.Context()))

	require.False(t, folder.isWorkerRunning("1"))
	require.False(t, folder.isWorkerRunning("2"))
	require.True(t, folder.server().isRunning())
}

func TestDeadWorkersInheritedLockDoesNotBlockANewWorker(t *testing.T) {
	const impossiblePID = 1 << 30
	folder := Folder(t.TempDir())
	_, err := holdLock(t, folder.worker("1").pidFile(), syscall.LOCK_EX).WriteString(strconv.Itoa(impossiblePID))
	require.NoError(t, err)

	require.False(t, folder.isWorkerRunning("1"))
	require.NoError(t, folder.stopWorker(t.Context(), "1"))
	startChild(t, folder.worker("1"), "serve")
	require.True(t, folder.isWorkerRunning("1"))
}

func TestWaitForALockTimesOutAndNamesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := Folder(t.TempDir()).path(startLock)
		holdLock(t, path, syscall.LOCK_EX)

		_, err := waitForLock(t.Context(), path, syscall.LOCK_EX)
		require.EqualError(t, err, "timed out after 3m0s waiting for another eksflow to release "+path)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = waitForLock(ctx, path, syscall.LOCK_EX)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestSupervisorShutsDownOnlyAfterTheLastCommandExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := Folder(t.TempDir())
		socket := folder.path("temporal.sock")
		require.NoError(t, os.WriteFile(socket, nil, 0o600))
		require.NoError(t, folder.save(state{Format: format, Socket: socket}))
		holdLock(t, folder.supervisor().pidFile(), syscall.LOCK_EX)
		command := holdLock(t, folder.path(commandsLock), syscall.LOCK_SH)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, Supervise(ctx, folder))
		require.FileExists(t, socket)

		unlock(command)
		require.NoError(t, Supervise(t.Context(), folder))
		require.NoFileExists(t, socket)
		require.False(t, folder.supervisor().isRunning())
		require.FileExists(t, folder.path(stateFile))
	})
}
