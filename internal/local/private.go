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

	"github.com/eksflow/eksflow/internal/authproxy"
	"github.com/eksflow/eksflow/internal/problem"
)

const (
	// ServerCommand is the hidden command that must call ServePrivately with its arguments.
	ServerCommand = "local-server"
	// soleUserVariable is consent to a server that every user of the machine can reach.
	soleUserVariable = "EKSFLOW_LOCAL_SOLE_USER"

	// The server's ports in its own network.
	privatePort, privateUIPort = 7233, 8233
	// longestSocket is within what Linux allows a socket's path.
	longestSocket = 100
)

// privateNetwork returns how to start a process in a network of its own. The dev server has no login, and listens on
// six ports, so nothing less keeps other users out. It returns nil if the system has no way and the user has consented.
func privateNetwork() (*syscall.SysProcAttr, error) {
	self, err := findSelf()
	if err != nil {
		return nil, err
	}
	for _, attributes := range privateNetworks() {
		probe := exec.Command(self, ServerCommand)
		probe.SysProcAttr, probe.Env = attributes, []string{}
		if probe.Run() == nil {
			return attributes, nil
		}
	}
	if os.Getenv(soleUserVariable) == "1" {
		return nil, nil
	}
	return nil, problem.New(problem.Refused, "this system gives the Temporal server no network of its own (a Linux network namespace), "+
		"so every user of the machine could start runs with your AWS credentials.\n"+
		"If nobody else uses this machine, set %s=1. Otherwise use a Temporal server that has a login", soleUserVariable)
}

// socketPath is in the folder or, if that path would be too long, in a private temporary one.
func (f Folder) socketPath(last string) (string, error) {
	const name = "temporal.sock"
	if len(f.path(name)) <= longestSocket {
		return f.path(name), nil
	}
	if last != "" && len(last) <= longestSocket && isPrivate(filepath.Dir(last)) {
		return last, nil
	}
	short, err := os.MkdirTemp("/tmp", "eksflow-socket-")
	return filepath.Join(short, name), err
}

func isPrivate(dir string) bool {
	info, err := os.Lstat(dir)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid() && info.Mode() == os.ModeDir|0o700
}

// removeSocket also removes a temporary folder that was made for it.
func (f Folder) removeSocket() {
	s, err := f.load()
	if err != nil || s.Socket == "" {
		return
	}
	_ = os.Remove(s.Socket) // The next server replaces one that is left.
	if dir := filepath.Dir(s.Socket); dir != string(f) {
		_ = os.Remove(dir)
	}
}

// startPrivately runs the dev server under ServePrivately, which is handed the Web UI's port in the machine's network.
func (f Folder) startPrivately(s state, network *syscall.SysProcAttr, devServer []string) error {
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

// ServePrivately runs the dev server in this process's own network, and opens two ways in: a Unix socket that only the
// owner can reach, and a Web UI that only reads. Its arguments are the socket's path and the server's command line.
// With none, it only tries the network.
func ServePrivately(ctx context.Context, args []string) error {
	if err := raiseLoopback(); err != nil || len(args) < 2 {
		return err
	}
	lock, inherited := os.NewFile(3, "lock"), os.NewFile(4, "ui")
	ui, err := net.FileListener(inherited)
	if err = errors.Join(err, inherited.Close()); err != nil {
		return fmt.Errorf("take over the Web UI's port: %w", err)
	}
	_ = os.Remove(args[0]) // Listening reports one that is still in the way.
	socket, err := net.Listen("unix", args[0])
	if err != nil {
		return err
	}
	defer socket.Close()

	// The server is killed when the thread that started it ends.
	runtime.LockOSThread()
	server := exec.CommandContext(ctx, args[1], args[2:]...)
	server.Stdout, server.Stderr, server.ExtraFiles = os.Stdout, os.Stderr, []*os.File{lock}
	server.SysProcAttr = diesWithParent()
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	go func() { _ = authproxy.ReadOnlyUI(loopback(privateUIPort)).Serve(ui) }()
	go forward(socket, loopback(privatePort))
	_ = server.Run() // Its own last line, which ends the log, says more than its exit code.
	return nil
}

// forward joins each connection to one to address, until the listener is closed.
func forward(listener net.Listener, address string) {
	copyAndClose := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either side may hang up.
		_ = to.Close()
	}
	for {
		front, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		back, err := net.Dial("tcp", address)
		if err != nil {
			_ = front.Close()
			continue
		}
		go copyAndClose(front, back)
		go copyAndClose(back, front)
	}
}
