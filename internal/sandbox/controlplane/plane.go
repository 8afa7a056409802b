package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/sandbox/proc"
)

// Plane is one cluster's API server, controller manager and scheduler. Its
// address, credentials and data stay the same when it changes version.
type Plane struct {
	PKI PKI
	// Config and Client are the sandbox's own administrator access.
	Config *rest.Config
	Client kubernetes.Interface
	// WatchCache enables the API server's watch cache, and keeps the plane from being reused. Set it before Run.
	WatchCache bool

	host    *Host
	id, dir string
	port    *proc.Port
	servers []*http.Server
	// admissionServers belong to the cluster, so Recycle closes them.
	admissionServers []*http.Server
	webhook          atomic.Pointer[http.Handler]
	ready            atomic.Bool
	// version is the minor that the plane runs or plays. It is nil until the first Run.
	version atomic.Pointer[string]
	// relay is set if the plane runs no programs of its own.
	relay *relay

	mu               sync.Mutex
	processes        []*proc.Process
	stopLoggingExits context.CancelFunc
	// programs is the minor of the programs that the last Run started.
	programs string
	// initialData is what etcd held when the API server first turned ready. It is nil if the plane cannot be recycled.
	initialData map[string][]byte
	// isRecycled is set from Recycle until the next Run, while only the API server runs.
	isRecycled bool
}

// NewPlane prepares a control plane. Nothing runs until Run. The webhook gets
// token reviews at /authenticate and access reviews at /authorize.
func (h *Host) NewPlane(name string, webhook http.Handler) (*Plane, error) {
	return h.newPlane(name, func(p *Plane) error { return p.prepare(webhook) })
}

func (h *Host) newPlane(name string, prepare func(*Plane) error) (*Plane, error) {
	port, err := proc.ReservePort()
	if err != nil {
		return nil, err
	}
	id := strings.ToLower(rand.Text()[:8])
	p := &Plane{
		host: h, id: id, dir: filepath.Join(h.dir, "clusters", name+"-"+id), port: port, stopLoggingExits: func() {},
	}
	if err = p.createCredentials(); err == nil {
		err = prepare(p)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plane) createCredentials() (err error) {
	if p.PKI, err = newPKI(); err != nil {
		return err
	}
	p.Config = &rest.Config{
		Host:            "https://" + p.port.Addr(),
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: p.PKI.CA},
		QPS:             -1,
		UserAgent:       "eks",
		WarningHandler:  rest.NoWarnings{},
	}
	p.Client, err = kubernetes.NewForConfig(p.Config)
	return err
}

func (p *Plane) prepare(webhook http.Handler) error {
	p.webhook.Store(&webhook)
	webhookAddr, err := p.serve("tcp", "127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*p.webhook.Load()).ServeHTTP(w, r)
	}))
	if err != nil {
		return err
	}
	toPods, err := p.servePods()
	if err != nil {
		return err
	}
	pods, err := p.serve("unix", filepath.Join(p.host.socketDir, p.id+".pods"), egressProxy{toPods})
	if err != nil {
		return err
	}
	loopback, err := p.serve("unix", filepath.Join(p.host.socketDir, p.id+".sock"), egressProxy{loopbackOnly})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	return p.writeFiles(webhookAddr, pods, loopback)
}

func (p *Plane) serve(network, addr string, handler http.Handler) (string, error) {
	listener, err := net.Listen(network, addr)
	if err != nil {
		return "", err
	}
	return p.serveOn(listener, handler), nil
}

func (p *Plane) serveOn(listener net.Listener, handler http.Handler) string {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	p.servers = append(p.servers, server)
	go func() { _ = server.Serve(listener) }() // returns on Close
	return listener.Addr().String()
}

// ServeAdmission serves an admission webhook, under the cluster's CA, until Close. Call it before Run.
func (p *Plane) ServeAdmission(handler http.Handler) (url string, err error) {
	shared := len(p.servers)
	url, err = p.serveTLS("127.0.0.1:0", handler)
	p.admissionServers = append(p.admissionServers, p.servers[shared:]...)
	p.servers = p.servers[:shared]
	return url, err
}

func (p *Plane) serveTLS(addr string, handler http.Handler) (url string, err error) {
	pair, err := tls.X509KeyPair(p.PKI.Cert, p.PKI.Key)
	if err != nil {
		return "", err
	}
	listener, err := tls.Listen("tcp", addr, &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		return "", err
	}
	return "https://" + p.serveOn(listener, handler), nil
}

// IsReady reports whether the API server is up.
func (p *Plane) IsReady() bool { return p.ready.Load() }

// Version returns the minor of the last Run that succeeded. The API server may be older, if it only plays that minor.
func (p *Plane) Version() string { return ptr.Deref(p.version.Load(), "") }

// Run starts the control plane at a minor version, and first stops the one that is running, even if the same programs
// play both.
func (p *Plane) Run(ctx context.Context, version string) error {
	if err := p.host.CheckInstalled(version); err != nil {
		return err
	}
	if p.relay != nil {
		return p.relayTo(ctx, version)
	}
	if err := p.host.startLimit.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.host.startLimit.Release(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.start(ctx, p.host.programsFor(version)); err != nil {
		p.stop()
		return err
	}
	p.version.Store(&version)
	p.ready.Store(true)
	p.logUnexpectedExits()
	return nil
}

func (p *Plane) start(ctx context.Context, programs string) error {
	if !p.isRecycled || programs != p.programs {
		if err := p.startAPIServer(ctx, programs); err != nil {
			return err
		}
	}
	p.isRecycled = false
	return errors.Join(p.launch(ctx, "kube-controller-manager", controllerManagerArgs),
		p.launch(ctx, "kube-scheduler", schedulerArgs))
}

// startAPIServer stops all that runs, starts an API server and waits until it is ready.
func (p *Plane) startAPIServer(ctx context.Context, programs string) error {
	p.stop()
	isFirstStart := p.programs == ""
	p.programs = programs
	p.initialData = nil
	if err := p.launch(ctx, "kube-apiserver", p.apiServerArgs()); err != nil {
		return err
	}
	if err := p.processes[0].WaitForReady(ctx, p.checkReady); err != nil {
		return err
	}
	if isFirstStart && p.host.ReuseAPIServers && !p.WatchCache {
		return p.saveInitialData(ctx)
	}
	return nil
}

func (p *Plane) launch(ctx context.Context, name string, args []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	process, err := proc.Start(proc.Command{
		Path: p.host.programPath(p.programs, name), Args: args, Env: environment, Dir: p.dir,
	})
	if err == nil {
		p.processes = append(p.processes, process)
	}
	return err
}

func (p *Plane) checkReady(ctx context.Context) error {
	return p.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// logUnexpectedExits logs a process that exits by itself, which would otherwise show only as a hang.
func (p *Plane) logUnexpectedExits() {
	ctx, cancel := context.WithCancel(context.Background())
	p.stopLoggingExits = cancel
	for _, process := range p.processes {
		go func() {
			<-process.Exited()
			if ctx.Err() == nil {
				slog.Error("a control plane process ended", "error", process.ExitError())
			}
		}()
	}
}

func (p *Plane) stop() {
	p.ready.Store(false)
	p.stopLoggingExits()
	for _, process := range p.processes {
		process.Kill()
	}
	p.processes = nil
}

// Close stops the control plane and deletes its data. Its logs stay. Cancel a Run in progress first.
func (p *Plane) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop()
	closeServers(p.servers)
	closeServers(p.admissionServers)
	p.port.Release()
	p.host.deleteKeys("/" + p.id)
}

func closeServers(servers []*http.Server) {
	for _, server := range servers {
		_ = server.Close() // nothing is left to flush
	}
}
