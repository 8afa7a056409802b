// Package authproxy has reverse proxies that protect a Temporal server and a Web UI with no authentication of their
// own. They help only if those two cannot be reached directly.
package authproxy

import (
	"crypto/subtle"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
)

const headerTimeout = 30 * time.Second

// RequireKey returns a server that forwards gRPC calls with this API key to the Temporal server at address.
func RequireKey(key, address string) *http.Server {
	var plainHTTP2 http.Protocols
	plainHTTP2.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.Transport = &http.Transport{Protocols: &plainHTTP2}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		writeGRPCError(w, codes.Unavailable, err.Error())
	}
	check := func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+key)) != 1 {
			writeGRPCError(w, codes.Unauthenticated, "the API key is missing or wrong")
			return
		}
		r.Header.Del("Authorization")
		proxy.ServeHTTP(w, r)
	}
	return &http.Server{Handler: http.HandlerFunc(check), Protocols: &plainHTTP2, ReadHeaderTimeout: headerTimeout}
}

func writeGRPCError(w http.ResponseWriter, code codes.Code, message string) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape(message))
}

// queryPath matches the only POST requests that change nothing. It is strict, since the Web UI's server unescapes a
// path before routing it.
var queryPath = regexp.MustCompile(
	`^/api/v1/namespaces/[\w.-]+/workflows/([\w.-]|%2F|%252F)+/query/(status|__temporal_workflow_metadata|` +
		`__stack_trace)$`)

// ReadOnlyUI returns a server that forwards to the Web UI at address, and rejects requests that could change a run.
func ReadOnlyUI(address string) *http.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.Transport = &http.Transport{}
	check := func(w http.ResponseWriter, r *http.Request) {
		if !isReadOnly(r) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, `{"code":7,"message":"This Web UI only reads. Use eksflow or the temporal CLI."}`)
			return
		}
		r.Header.Del("X-HTTP-Method-Override")
		proxy.ServeHTTP(w, r)
	}
	return &http.Server{Handler: http.HandlerFunc(check), ReadHeaderTimeout: headerTimeout}
}

func isReadOnly(r *http.Request) bool {
	path := r.URL.EscapedPath()
	isQuery := r.Method == http.MethodPost && queryPath.MatchString(path) && !strings.Contains(path, "..")
	return r.Method == http.MethodGet || r.Method == http.MethodHead || isQuery
}
