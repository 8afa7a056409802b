package controlplane

import (
	"io"
	"net"
	"net/http"
)

// egress is the CONNECT proxy for everything but etcd that an API server dials.
// No object in the cluster can make the API server reach beyond loopback.
type egress struct {
	// loopback lets through 127.0.0.1, written as such. Otherwise nothing passes.
	loopback bool
}

func (e egress) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, _, err := net.SplitHostPort(r.RequestURI)
	if r.Method != http.MethodConnect || err != nil || !e.loopback || host != "127.0.0.1" {
		http.Error(w, "nothing in the sandbox serves "+r.RequestURI, http.StatusServiceUnavailable)
		return
	}
	upstream, err := net.Dial("tcp", r.RequestURI)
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
