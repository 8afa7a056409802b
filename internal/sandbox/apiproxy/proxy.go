// Package apiproxy is a cluster's public Kubernetes endpoint: a TLS proxy in front of its API server that journals
// requests and applies faults.
package apiproxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/controlplane"
	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	// This package breaks connections on purpose, so they are not logged.
	discardLog   = log.New(io.Discard, "", 0)
	errReplyLost = errors.New("reply lost")
)

// Config is what a Proxy needs.
type Config struct {
	Cluster string
	Plane   *controlplane.Plane
	Faults  *fault.Set
	Journal *journal.Writer[journal.KubeRequest]
	// Identify returns who signed a token. The API server decides whether the token is valid.
	Identify func(token string) iam.Login
}

// Proxy is a running endpoint.
type Proxy struct {
	config    Config
	listener  *listener
	transport *http.Transport
	requests  atomic.Uint64
}

// Open starts serving on a port that stays the same until Close.
func Open(config Config) (*Proxy, error) {
	pki := config.Plane.PKI
	certificate, err := tls.X509KeyPair(pki.Cert, pki.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pki.CA)
	p := &Proxy{config: config, transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 32, DisableCompression: true,
	}}
	p.listener, err = newListener(config.Cluster, config.Faults, &http.Server{
		Handler:           p,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ConnContext:       fault.ContextWithConn,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          discardLog,
	})
	return p, err
}

// URL returns the cluster's endpoint.
func (p *Proxy) URL() string { return "https://" + p.listener.port.Addr() }

// Close drops every connection and stops listening.
func (p *Proxy) Close() {
	p.listener.close()
	p.transport.CloseIdleConnections()
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	login := p.config.Identify(token)
	entry := journal.KubeRequest{
		Time: time.Now(), Cluster: p.config.Cluster, Principal: login.ARN, TokenSigned: login.Signed,
		UserAgent: r.UserAgent(), Method: r.Method, Path: r.URL.Path, Write: isWrite(r),
	}
	if entry.Write {
		entry.WritesTo = resourceType(r.URL.Path)
	}
	record := func(status int) {
		entry.Status = status
		p.config.Journal.Append(entry)
	}
	target := fault.Target{
		Cluster: entry.Cluster, Principal: entry.Principal, Operation: r.Method, Resource: r.URL.Path,
		UserAgent: entry.UserAgent, WritesTo: entry.WritesTo,
	}
	hit := p.config.Faults.Trigger(target, scenario.RequestFaults...)
	if hit != nil {
		entry.Fault = string(hit.Kind)
		switch {
		case hit.Kind == scenario.KubeError:
			status := cmp.Or(hit.Status, http.StatusInternalServerError)
			record(status)
			writeStatus(w, status, hit.Message)
			return
		case hit.Kind == scenario.KubeReset, hit.Kind == scenario.KubeHold && hit.Wait(r.Context()) != nil:
			record(0)
			fault.ResetRequestConn(r)
			return
		}
	}
	if strings.HasPrefix(token, iam.TokenPrefix) {
		// The API server caches a valid token for ten seconds, regardless of its flags. A unique suffix, which the
		// webhook ignores, makes it check every request.
		r.Header.Set("Authorization", "Bearer "+token+"#"+strconv.FormatUint(p.requests.Add(1), 10))
	}
	p.forward(w, r, record, hit)
}

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, record func(status int), hit *fault.Hit) {
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		switch {
		case errors.Is(err, errReplyLost):
			fault.ResetRequestConn(r)
		case r.Context().Err() != nil:
			record(0)
		default:
			record(http.StatusServiceUnavailable)
			writeStatus(w, http.StatusServiceUnavailable, "the API server is restarting")
		}
	}
	// A load balancer would not use a server that is still starting, which may wrongly answer 403 or 404.
	if !p.config.Plane.IsReady() {
		fail(w, r, nil)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: p.transport, ErrorLog: discardLog, ErrorHandler: fail,
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host, _ = strings.Cut(p.config.Plane.Config.Host, "://")
		},
		ModifyResponse: func(resp *http.Response) error {
			record(resp.StatusCode)
			if hit != nil &&
				(hit.Kind == scenario.KubeLoseReply ||
					hit.Kind == scenario.KubeHangReply && hit.Wait(r.Context()) != nil) {
				return errReplyLost
			}
			return reportEKSVersion(resp, p.config.Plane.Version())
		},
	}
	upstream := r
	if hit != nil && hit.Kind == scenario.KubeHangReply {
		// The request takes effect even if the client disconnects first.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		upstream = r.WithContext(ctx)
	}
	proxy.ServeHTTP(w, upstream)
}

func isWrite(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return false
	}
	review := strings.HasPrefix(r.URL.Path, "/apis/authorization.k8s.io/") ||
		strings.HasPrefix(r.URL.Path, "/apis/authentication.k8s.io/")
	return !review && !r.URL.Query().Has("dryRun") && !isDryRunInBody(r)
}

var resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)(?:/[^/]+(/[^/]+)?)?$`)

func resourceType(path string) string { return resourcePath.ReplaceAllString(path, "$1$2") }

// isDryRunInBody reports whether a deletion or eviction is a dry run. Their options are in the body.
func isDryRunInBody(r *http.Request) bool {
	if r.Method != http.MethodDelete && !strings.HasSuffix(r.URL.Path, "/eviction") {
		return false
	}
	body, _ := io.ReadAll(r.Body) // a short body fails again when it is forwarded
	r.Body = io.NopCloser(bytes.NewReader(body))
	const protobufDryRun = "\x2a\x03All" // field 5 of DeleteOptions
	return bytes.Contains(body, []byte(`"dryRun":["All"]`)) || bytes.Contains(body, []byte(protobufDryRun))
}

var reasons = map[int]metav1.StatusReason{
	http.StatusBadRequest:          metav1.StatusReasonBadRequest,
	http.StatusUnauthorized:        metav1.StatusReasonUnauthorized,
	http.StatusForbidden:           metav1.StatusReasonForbidden,
	http.StatusNotFound:            metav1.StatusReasonNotFound,
	http.StatusConflict:            metav1.StatusReasonConflict,
	http.StatusUnprocessableEntity: metav1.StatusReasonInvalid,
	http.StatusTooManyRequests:     metav1.StatusReasonTooManyRequests,
	http.StatusInternalServerError: metav1.StatusReasonInternalError,
	http.StatusServiceUnavailable:  metav1.StatusReasonServiceUnavailable,
	http.StatusGatewayTimeout:      metav1.StatusReasonTimeout,
}

func writeStatus(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{ // fails only if the client has disconnected
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reasons[code],
		Message: cmp.Or(message, http.StatusText(code)),
	})
}
