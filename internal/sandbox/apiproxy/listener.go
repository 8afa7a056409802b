package apiproxy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/proc"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// listener is the endpoint's listening port. It applies the connection faults.
type listener struct {
	target  fault.Target
	faults  *fault.Set
	server  *http.Server
	port    *proc.Port
	conns   sync.Map
	ctx     context.Context
	cancel  context.CancelFunc
	unwatch func()

	mu     sync.Mutex
	socket net.Listener
	// fillers are the connections that keep the listen queue full while dials hang.
	fillers []net.Conn
}

func newListener(cluster string, faults *fault.Set, server *http.Server) (*listener, error) {
	port, err := proc.ReservePort()
	if err != nil {
		return nil, err
	}
	l := &listener{target: fault.Target{Cluster: cluster}, faults: faults, server: server, port: port}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			l.conns.Store(conn, conn)
		case http.StateClosed, http.StateHijacked:
			l.conns.Delete(conn)
		case http.StateActive, http.StateIdle:
		}
	}
	l.unwatch = faults.Watch(l.onFaultAdded)
	if err := l.listen(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *listener) onFaultAdded(f scenario.Fault) {
	if !slices.Contains(scenario.ConnectionFaults, f.Kind) || f.Cluster != "" && f.Cluster != l.target.Cluster {
		return
	}
	if f.Kind == scenario.KubeHangDial {
		l.relisten()
	}
	// A client with an open connection would otherwise never meet the fault.
	for _, value := range l.conns.Range {
		if conn, ok := value.(net.Conn); ok {
			fault.ResetConn(conn)
		}
	}
}

func (l *listener) relisten() {
	if err := l.listen(); err != nil {
		slog.Error("cannot reopen a Kubernetes endpoint", "cluster", l.target.Cluster, "error", err)
	}
}

// listen replaces the socket with one that serves, or with one that ignores dials while a kubeHangDial fault is
// active.
func (l *listener) listen() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil
	}
	l.closeSocket()
	if l.socket, err = net.Listen("tcp", l.port.Addr()); err != nil {
		return err
	}
	hit := l.faults.Trigger(l.target, scenario.KubeHangDial)
	if hit == nil {
		faulty := faultyListener{l.socket, l}
		go func() { _ = l.server.ServeTLS(faulty, "", "") }() // returns when the listener closes
		return nil
	}
	go func() {
		if hit.Wait(l.ctx) == nil {
			l.relisten()
		}
	}()
	return l.fillQueue()
}

// fillQueue shortens the listen queue and fills it, after which the kernel ignores attempts to connect.
func (l *listener) fillQueue() error {
	socket, ok := l.socket.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var listenErr error
	if err := raw.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), 1) }); err != nil || listenErr != nil {
		return errors.Join(err, listenErr)
	}
	for range 16 {
		conn, err := net.DialTimeout("tcp", l.port.Addr(), 100*time.Millisecond)
		if err == nil {
			l.fillers = append(l.fillers, conn)
		} else if len(l.fillers) >= 2 {
			break
		}
	}
	return nil
}

func (l *listener) closeSocket() {
	if l.socket != nil {
		_ = l.socket.Close() // the server may have closed it first
	}
	for _, conn := range l.fillers {
		fault.ResetConn(conn)
	}
	l.socket, l.fillers = nil, nil
}

func (l *listener) close() {
	l.unwatch()
	l.cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeSocket()
	_ = l.server.Close() // its listener is closed already
	l.port.Release()
}

type faultyListener struct {
	net.Listener
	owner *listener
}

func (l faultyListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		switch hit := l.owner.faults.Trigger(l.owner.target, scenario.KubeRefuse, scenario.KubeHangTLS); {
		case hit == nil:
			return conn, nil
		case hit.Kind == scenario.KubeRefuse:
			fault.ResetConn(conn)
		default:
			go stallHandshake(l.owner.ctx, conn, hit)
		}
	}
}

// stallHandshake discards what the client sends and never replies, until the client gives up or the fault ends.
func stallHandshake(ctx context.Context, conn net.Conn, hit *fault.Hit) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, conn)
	}()
	_ = hit.Wait(ctx) // either way the connection ends
	fault.ResetConn(conn)
}
