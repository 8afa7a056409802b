package authproxy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/eksflow/eksflow/internal/temporal/authproxy"
)

// startBackend starts a server that answers 202, and echoes the headers that a proxy must remove.
func startBackend(t *testing.T) *httptest.Server {
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusAccepted)
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+r.Header.Get("X-HTTP-Method-Override"))
	}))
	backend.Config.Protocols = new(http.Protocols)
	backend.Config.Protocols.SetHTTP1(true)
	backend.Config.Protocols.SetUnencryptedHTTP2(true)
	backend.Start()
	t.Cleanup(backend.Close)
	return backend
}

func send(t *testing.T, proxy *http.Server, method, path, header, value string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(t.Context(), method, path, nil)
	request.Header.Set(header, value)
	response := httptest.NewRecorder()
	proxy.Handler.ServeHTTP(response, request)
	return response
}

func TestOnlyCallsWithTheKeyReachTemporal(t *testing.T) {
	proxy := authproxy.RequireKey("right", startBackend(t).Listener.Addr().String())
	for _, authorization := range []string{"", "Bearer wrong", "Bearer right2", "right"} {
		response := send(t, proxy, http.MethodPost, "/Call", "Authorization", authorization)
		require.NotEqual(t, http.StatusAccepted, response.Code)
		require.Equal(t, strconv.Itoa(int(codes.Unauthenticated)), response.Header().Get("Grpc-Status"))
	}
	response := send(t, proxy, http.MethodPost, "/Call", "Authorization", "Bearer right")
	require.Equal(t, http.StatusAccepted, response.Code)
	require.Empty(t, response.Body.String(), "the key is not forwarded")
}

func TestStoppedTemporalIsReportedAsUnavailable(t *testing.T) {
	backend := startBackend(t)
	backend.Close()
	response := send(t, authproxy.RequireKey("right", backend.Listener.Addr().String()), http.MethodPost, "/Call",
		"Authorization", "Bearer right")
	require.Equal(t, strconv.Itoa(int(codes.Unavailable)), response.Header().Get("Grpc-Status"))
}

func TestWebUIForwardsOnlyReads(t *testing.T) {
	const run = "/api/v1/namespaces/default/workflows/eksflow%2Fshop"
	proxy := authproxy.ReadOnlyUI(startBackend(t).Listener.Addr().String())
	for _, test := range []struct {
		method, path string
		want         int
	}{
		{http.MethodGet, run, http.StatusAccepted},
		{http.MethodPost, run + "/query/status", http.StatusAccepted},
		{http.MethodPost, run + "/terminate", http.StatusForbidden},
		{http.MethodPost, run + "%2F..%2Fother/query/status", http.StatusForbidden},
		{http.MethodDelete, run, http.StatusForbidden},
	} {
		response := send(t, proxy, test.method, test.path, "X-HTTP-Method-Override", http.MethodPut)
		require.Equal(t, test.want, response.Code, "%+v", test)
		require.NotContains(t, response.Body.String(), http.MethodPut)
	}
}
