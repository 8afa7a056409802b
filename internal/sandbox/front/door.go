package front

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

// door is the endpoint's listening port, where the faults in connecting happen.
type door struct {
	target  fault.Target
	faults  *fault.Set
	server  *http.Server
	port    *proc.Port
	conns   sync.Map
	life    context.Context
	end     context.CancelFunc
	unwatch func()

	mu       sync.Mutex
	listener net.Listener
	// fillers are the connections that keep the listen queue full while dials hang.
	fillers []net.Conn
}

func openDoor(cluster string, faults *fault.Set, server *http.Server) (*door, error) {
	port, err := proc.ReservePort()
	if err != nil {
		return nil, err
	}
	d := &door{target: fault.Target{Cluster: cluster}, faults: faults, server: server, port: port}
	d.life, d.end = context.WithCancel(context.Background())
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			d.conns.Store(conn, conn)
		case http.StateClosed, http.StateHijacked:
			d.conns.Delete(conn)
		case http.StateActive, http.StateIdle:
		}
	}
	d.unwatch = faults.Watch(d.faultAdded)
	if err := d.listen(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *door) faultAdded(f scenario.Fault) {
	if !slices.Contains(scenario.ConnectionFaults, f.Kind) || f.Cluster != "" && f.Cluster != d.target.Cluster {
		return
	}
	if f.Kind == scenario.KubeHangDial {
		d.relisten()
	}
	// A client with an open connection would otherwise never meet the fault.
	for _, value := range d.conns.Range {
		if conn, ok := value.(net.Conn); ok {
			fault.Reset(conn)
		}
	}
}

func (d *door) relisten() {
	if err := d.listen(); err != nil {
		slog.Error("cannot reopen a Kubernetes endpoint", "cluster", d.target.Cluster, "error", err)
	}
}

// listen replaces the listener with one that serves, or that hangs if a fault says so.
func (d *door) listen() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.life.Err() != nil {
		return nil
	}
	d.shut()
	if d.listener, err = net.Listen("tcp", d.port.Addr()); err != nil {
		return err
	}
	hit := d.faults.Strike(d.target, scenario.KubeHangDial)
	if hit == nil {
		listener := faultyListener{d.listener, d}
		go func() { _ = d.server.ServeTLS(listener, "", "") }() // returns when the listener closes
		return nil
	}
	go func() {
		if hit.Wait(d.life) == nil {
			d.relisten()
		}
	}()
	return d.fillQueue()
}

// fillQueue shortens the listen queue and fills it, after which the kernel ignores attempts to connect.
func (d *door) fillQueue() error {
	socket, ok := d.listener.(syscall.Conn)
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
		conn, err := net.DialTimeout("tcp", d.port.Addr(), 100*time.Millisecond)
		if err == nil {
			d.fillers = append(d.fillers, conn)
		} else if len(d.fillers) >= 2 {
			break
		}
	}
	return nil
}

func (d *door) shut() {
	if d.listener != nil {
		_ = d.listener.Close() // the server may have closed it first
	}
	for _, conn := range d.fillers {
		fault.Reset(conn)
	}
	d.listener, d.fillers = nil, nil
}

func (d *door) close() {
	d.unwatch()
	d.end()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shut()
	_ = d.server.Close() // its listener is closed already
	d.port.Release()
}

type faultyListener struct {
	net.Listener
	door *door
}

func (l faultyListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		switch hit := l.door.faults.Strike(l.door.target, scenario.KubeRefuse, scenario.KubeHangTLS); {
		case hit == nil:
			return conn, nil
		case hit.Kind == scenario.KubeRefuse:
			fault.Reset(conn)
		default:
			go ignore(l.door.life, conn, hit)
		}
	}
}

// ignore reads and says nothing, until the client gives up or the fault ends.
func ignore(ctx context.Context, conn net.Conn, hit *fault.Hit) {
	ctx, hungUp := context.WithCancel(ctx)
	go func() {
		defer hungUp()
		_, _ = io.Copy(io.Discard, conn)
	}()
	_ = hit.Wait(ctx) // either way the connection ends
	fault.Reset(conn)
}
