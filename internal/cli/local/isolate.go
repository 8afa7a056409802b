package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/authproxy"
)

const (
	// ServerCommand is the hidden command that must call ServeIsolated with its arguments.
	ServerCommand = "local-server"
	// soleUserVariable allows a server that every user of the machine can reach.
	soleUserVariable = "EKSFLOW_LOCAL_SOLE_USER"

	// The server's ports inside its network namespace.
	isolatedPort   = 7233
	isolatedUIPort = 8233
	// maxSocketPath is a little under Linux's limit on the length of a socket's path.
	maxSocketPath = 100
)

// probeNamespace returns the attributes that start a process in its own network namespace. The dev server has no
// authentication and listens on six ports, so only a namespace keeps other users out. It returns nil if the system
// cannot create one and the user has set soleUserVariable.
func probeNamespace() (*syscall.SysProcAttr, error) {
	self, err := findSelf()
	if err != nil {
		return nil, err
	}
	for _, attributes := range namespaceOptions() {
		probe := exec.Command(self, ServerCommand)
		probe.SysProcAttr = attributes
		probe.Env = []string{}
		if probe.Run() == nil {
			return attributes, nil
		}
	}
	if os.Getenv(soleUserVariable) == "1" {
		return nil, nil
	}
	return nil, problem.New(problem.Refused,
		"this system cannot isolate the Temporal server in a Linux network namespace, "+
			"so every user of the machine could start runs with your AWS credentials.\n"+
			"If nobody else uses this machine, set %s=1. Otherwise use a Temporal server that requires authentication",
		soleUserVariable)
}

// socketPath returns a path for the socket: in the folder or, if that would be too long, in a private temporary
// folder.
func (f Folder) socketPath(last string) (string, error) {
	const name = "temporal.sock"
	if len(f.path(name)) <= maxSocketPath {
		return f.path(name), nil
	}
	if last != "" && len(last) <= maxSocketPath && isOwnerOnlyDir(filepath.Dir(last)) {
		return last, nil
	}
	short, err := os.MkdirTemp("/tmp", "eksflow-socket-")
	return filepath.Join(short, name), err
}

func isOwnerOnlyDir(dir string) bool {
	info, err := os.Lstat(dir)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid() && info.Mode() == os.ModeDir|0o700
}

// removeSocket removes the socket, and the temporary folder if one was created for it.
func (f Folder) removeSocket() {
	s, err := f.load()
	if err != nil || s.Socket == "" {
		return
	}
	_ = os.Remove(s.Socket) // The next server replaces a leftover socket.
	if dir := filepath.Dir(s.Socket); dir != string(f) {
		_ = os.Remove(dir)
	}
}

// startIsolated starts the dev server under ServeIsolated, and passes it the Web UI's listener in the host's network.
func (f Folder) startIsolated(s state, network *syscall.SysProcAttr, devServer []string) error {
	self, err := findSelf()
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: s.UIPort})
	if err != nil {
		return err
	}
	defer listener.Close()
	ui, err := listener.File()
	if err != nil {
		return err
	}
	defer ui.Close()
	return f.server().start(program{
		args: append([]string{self, ServerCommand, s.Socket}, devServer...),
		dir:  string(f), env: serverEnvironment(), files: []*os.File{ui}, attributes: network,
	})
}

// ServeIsolated runs the dev server in this process's network namespace, and exposes it through a Unix socket that
// only the owner can reach and through a read-only Web UI. Its arguments are the socket's path and the server's
// command line. With no arguments, it only tests that the namespace works.
func ServeIsolated(ctx context.Context, args []string) error {
	if err := bringUpLoopback(); err != nil || len(args) < 2 {
		return err
	}
	lock := os.NewFile(3, "lock")
	inherited := os.NewFile(4, "ui")
	ui, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return fmt.Errorf("take over the Web UI's port: %w", err)
	}
	_ = os.Remove(args[0]) // Listen fails if the old socket is still there.
	socket, err := net.Listen("unix", args[0])
	if err != nil {
		return err
	}
	defer socket.Close()

	// The parent-death signal kills the server when the thread that started it exits.
	runtime.LockOSThread()
	server := exec.CommandContext(ctx, args[1], args[2:]...)
	server.Stdout = os.Stdout
	server.Stderr = os.Stderr
	server.ExtraFiles = []*os.File{lock}
	server.SysProcAttr = killOnParentExit()
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	go func() { _ = authproxy.ReadOnlyUI(loopback(isolatedUIPort)).Serve(ui) }()
	go forward(socket, loopback(isolatedPort))
	_ = server.Run() // The server's last log line says more than its exit code.
	return nil
}

// forward proxies each connection to address, until the listener is closed.
func forward(listener net.Listener, address string) {
	copyAndClose := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either side may hang up.
		_ = to.Close()
	}
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		upstream, err := net.Dial("tcp", address)
		if err != nil {
			_ = conn.Close()
			continue
		}
		go copyAndClose(conn, upstream)
		go copyAndClose(upstream, conn)
	}
}
