package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/useragent"
)

// maxTokenAge is how long a token is reused, well short of the 15 minutes that EKS allows.
const maxTokenAge = 10 * time.Minute

const tokenKey = "token"

// authTransport is the transport that adds a token to each request and checks the fence before each write.
type authTransport struct {
	// attempt is the activity attempt's context. It is stored because libraries send requests with their own.
	attempt context.Context
	sign    func(context.Context) (string, error)
	// tokens is not client-go's cached token source, which hides a failure to sign by reusing the expired token.
	tokens *loadingCache[string]
	next   http.RoundTripper

	mu        sync.Mutex
	lastError error
}

func (t *authTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.sendWithReauth(req)
	switch {
	case err != nil:
		if req.Context().Err() == nil {
			t.recordError(err)
		}
	case isOutage(resp.StatusCode):
		t.recordError(errors.New(resp.Status))
	default:
		resp.Body = errorRecordingBody{resp.Body, req.Context(), t}
	}
	return resp, err
}

// errorRecordingBody records a connection that breaks in the middle of a response.
type errorRecordingBody struct {
	io.ReadCloser
	request   context.Context
	transport *authTransport
}

func (b errorRecordingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.request.Err() == nil &&
		!strings.Contains(err.Error(), "body closed") {
		b.transport.recordError(err)
	}
	return n, err
}

func (t *authTransport) recordError(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastError = err
}

func (t *authTransport) takeError() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.lastError
	t.lastError = nil
	return err
}

func (t *authTransport) sendWithReauth(req *http.Request) (*http.Response, error) {
	resp, err := t.send(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || req.Body != nil && req.GetBody == nil {
		return resp, err
	}
	// A token also expires with the credentials that signed it, so retry once with a new one.
	_ = resp.Body.Close()
	again := req.Clone(req.Context())
	if req.Body != nil {
		again.Body, err = req.GetBody()
		if err != nil {
			return nil, err
		}
	}
	t.tokens.forget(tokenKey)
	return t.send(again)
}

func (t *authTransport) send(req *http.Request) (*http.Response, error) {
	if err := t.attempt.Err(); err != nil {
		return nil, err
	}
	token, err := t.tokens.getOrLoad(tokenKey, func() (string, error) { return t.sign(t.attempt) })
	if err != nil {
		return nil, err
	}
	if isWrite(req) {
		if err := fence.Check(t.attempt); err != nil {
			return nil, err
		}
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	useragent.AppendStep(t.attempt, req.Header)
	return t.next.RoundTrip(req)
}

func isWrite(req *http.Request) bool {
	return req.Method != http.MethodGet && !req.URL.Query().Has("dryRun") && req.URL.Path != reviewPath
}
