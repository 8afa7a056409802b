package controlplane

import (
	"context"
	"io"
	"net"
	"net/http"
)

// route returns the address to dial in place of a host and port, and whether the dial is allowed.
type route func(ctx context.Context, host, port string) (addr string, ok bool)

// loopbackOnly allows only the literal address 127.0.0.1.
func loopbackOnly(_ context.Context, host, port string) (string, bool) {
	return net.JoinHostPort(host, port), host == "127.0.0.1"
}

// egressProxy is the CONNECT proxy for everything that an API server dials, except etcd. No object in the cluster can
// make the API server reach beyond loopback.
type egressProxy struct {
	route route
}

func (e egressProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, port, err := net.SplitHostPort(r.RequestURI)
	if r.Method != http.MethodConnect || err != nil {
		http.Error(w, "want CONNECT with a host and port", http.StatusBadRequest)
		return
	}
	addr, ok := e.route(r.Context(), host, port)
	if !ok {
		http.Error(w, "nothing in the sandbox serves "+r.RequestURI, http.StatusServiceUnavailable)
		return
	}
	upstream, err := net.Dial("tcp", addr)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = upstream.Close() }()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	// An error in either direction just ends the tunnel.
	go func() {
		_, _ = io.Copy(upstream, buffered)
		_ = upstream.Close()
	}()
	_, _ = io.Copy(client, upstream)
}
