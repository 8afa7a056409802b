package controlplane

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// relay acts as an API server by forwarding requests to a shared one.
type relay struct {
	tenant string
	find   func(ctx context.Context, version string) (*Plane, error)
	proxy  atomic.Pointer[httputil.ReverseProxy]
	// configMaps serves the relay's own ConfigMaps in kube-system. They stay on its first server at every version.
	configMaps atomic.Pointer[httputil.ReverseProxy]
}

// NewRelay prepares a plane that has its own address and credentials, but no programs or data. Run points it
// at the plane that find returns. Tokens arrive there with #tenant added, for that plane's webhook.
func (h *Host) NewRelay(tenant string, find func(ctx context.Context, version string) (*Plane, error)) (*Plane, error) {
	return h.newPlane("relay", func(p *Plane) error {
		p.relay = &relay{tenant: tenant, find: find}
		_, err := p.serveTLS(p.port.Addr(), p.relay)
		return err
	})
}

func (p *Plane) relayTo(ctx context.Context, version string) error {
	shared, err := p.relay.find(ctx, version)
	if err != nil {
		return err
	}
	// client-go keeps one transport for each certificate authority, so relays share their connections.
	transport, err := rest.TransportFor(&rest.Config{
		TLSClientConfig: shared.Config.TLSClientConfig, DisableCompression: true,
	})
	if err != nil {
		return err
	}
	own := namespaceMapper{next: transport, client: shared.Client, namespace: "cm-" + p.id}
	p.relay.configMaps.CompareAndSwap(nil, p.newProxy(shared, own))
	p.relay.proxy.Store(p.newProxy(shared, transport))
	p.version.Store(&version)
	p.ready.Store(true)
	return nil
}

func (p *Plane) newProxy(shared *Plane, transport http.RoundTripper) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0), // a client that disconnects is not worth logging
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(shared.Config.Host, "://")
			switch token, given := strings.CutPrefix(r.In.Header.Get("Authorization"), "Bearer "); {
			case token == p.Config.BearerToken:
				r.Out.Header.Set("Authorization", "Bearer "+shared.Config.BearerToken)
			case given:
				r.Out.Header.Set("Authorization", "Bearer "+token+"#"+p.relay.tenant)
			}
		},
	}
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	proxy := r.proxy.Load()
	if isForSystemConfigMaps(request) {
		proxy = r.configMaps.Load()
	}
	if proxy != nil {
		proxy.ServeHTTP(w, request)
		return
	}
	http.Error(w, "the API server is starting", http.StatusServiceUnavailable)
}
