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

// authTransport is the transport that adds a token to each request and checks the fence before each write.
type authTransport struct {
	// attempt is the activity attempt's context. It is stored because libraries send requests with their own.
	attempt context.Context
	sign    func(context.Context) (string, error)
	next    http.RoundTripper

	mu        sync.Mutex
	token     string
	signedAt  time.Time
	lastError error
}

func (l *authTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.sendWithReauth(req)
	switch {
	case err != nil:
		if req.Context().Err() == nil {
			l.recordError(err)
		}
	case isOutage(resp.StatusCode):
		l.recordError(errors.New(resp.Status))
	default:
		resp.Body = errorRecordingBody{resp.Body, req.Context(), l}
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

func (l *authTransport) recordError(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastError = err
}

func (l *authTransport) takeError() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.lastError
	l.lastError = nil
	return err
}

func (l *authTransport) sendWithReauth(req *http.Request) (*http.Response, error) {
	resp, token, err := l.send(req, "")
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
	resp, _, err = l.send(again, token)
	return resp, err
}

func (l *authTransport) send(req *http.Request, rejectedToken string) (*http.Response, string, error) {
	if err := l.attempt.Err(); err != nil {
		return nil, "", err
	}
	token, err := l.ensureToken(rejectedToken)
	if err != nil {
		return nil, "", err
	}
	if isWrite(req) {
		if err := fence.Check(l.attempt); err != nil {
			return nil, "", err
		}
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	useragent.AppendStep(l.attempt, req.Header)
	resp, err := l.next.RoundTrip(req)
	return resp, token, err
}

func (l *authTransport) ensureToken(rejectedToken string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.token == rejectedToken || l.token == "" || time.Since(l.signedAt) > maxTokenAge {
		token, err := l.sign(l.attempt)
		if err != nil {
			return "", err
		}
		l.token = token
		l.signedAt = time.Now()
	}
	return l.token, nil
}

func isWrite(req *http.Request) bool {
	return req.Method != http.MethodGet && !req.URL.Query().Has("dryRun") && req.URL.Path != reviewPath
}
