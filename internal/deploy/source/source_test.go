package source_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

func newFetcher(remote api.Remote) source.Fetcher {
	resolve := func(context.Context, secrets.Reference) (string, error) { return "resolved-secret", nil }
	return source.Fetcher{Secrets: secrets.NewResolver(resolve), Remote: remote}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func isPermanent(err error) bool {
	_, permanent := errors.AsType[*problem.Error](err)
	return permanent
}

func TestDownloadMustMatchItsDigest(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "content") })
	data, err := newFetcher(api.Remote{Digest: source.Digest([]byte("content"))}).Get(t.Context(), server.URL)
	require.NoError(t, err)
	require.Equal(t, "content", string(data))

	data, err = newFetcher(api.Remote{Digest: source.Digest(nil)}).Get(t.Context(), server.URL)
	require.ErrorContains(t, err, "update the digest")
	require.True(t, isPermanent(err))
	require.Nil(t, data)
}

func TestOnlyStatusesThatCanPassAreRetried(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(path.Base(r.URL.Path))
		w.WriteHeader(status)
	})
	for status, permanent := range map[string]bool{"401": true, "404": true, "408": false, "429": false, "503": false} {
		_, err := newFetcher(api.Remote{}).Get(t.Context(), server.URL+"/"+status)
		require.ErrorContains(t, err, "answered "+status)
		require.Equal(t, permanent, isPermanent(err), status)
	}
}

func TestIndexIsRequestedWithResolvedCredentialsAndQuery(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		username, password, _ := r.BasicAuth()
		_, _ = fmt.Fprint(w, username, " ", password, " ", r.URL)
	})
	fetcher := newFetcher(api.Remote{Username: "ci", Password: "${ssm:/password}"})
	data, err := fetcher.Index(t.Context(), server.URL+"/stable/?token=${ssm:/token}")
	require.NoError(t, err)
	require.Equal(t, "ci resolved-secret /stable/index.yaml?token=resolved-secret", string(data))
}

func TestRedirectDoesNotPassOnASignedQuery(t *testing.T) {
	next := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, "referer:", r.Referer()) })
	first := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, next.URL, http.StatusFound) })
	data, err := newFetcher(api.Remote{}).Get(t.Context(), first.URL+"?signature=abc")
	require.NoError(t, err)
	require.Equal(t, "referer:", string(data))
}

func TestFailedRequestIsRetriedAndHidesTheResolvedURL(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.String(), http.StatusFound)
	})
	_, err := newFetcher(api.Remote{}).Get(t.Context(), server.URL+"/a?token=${ssm:/token}")
	require.ErrorContains(t, err, "stopped after 10 redirects")
	require.NotContains(t, err.Error(), "resolved-secret")
	require.False(t, isPermanent(err))
	require.NotErrorAs(t, err, new(*url.Error), "callers would blame the Kubernetes API")
}

func TestDownloadOverTheSizeLimitIsRefused(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, spec.MaxItemSize+1))
	})
	_, err := newFetcher(api.Remote{}).Get(t.Context(), server.URL)
	require.ErrorContains(t, err, "larger than the limit")
	require.True(t, isPermanent(err))
}
