package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/fence"
	"github.com/eksflow/eksflow/internal/trail"
)

// tokenAge is well short of the 15 minutes that EKS allows.
const tokenAge = 10 * time.Minute

// login adds a token to each request, and holds writes to the fence.
type login struct {
	// attempt is kept because libraries send requests under contexts of their own.
	attempt context.Context
	sign    func(context.Context) (string, error)
	next    http.RoundTripper

	mu      sync.Mutex
	token   string
	signed  time.Time
	trouble error
}

func (l *login) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.authenticated(req)
	switch {
	case err != nil:
		if req.Context().Err() == nil {
			l.note(err)
		}
	case isOutage(resp.StatusCode):
		l.note(errors.New(resp.Status))
	default:
		resp.Body = watchedBody{resp.Body, req.Context(), l}
	}
	return resp, err
}

// watchedBody notes a connection that breaks in the middle of a reply.
type watchedBody struct {
	io.ReadCloser
	request context.Context
	login   *login
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.request.Err() == nil && !strings.Contains(err.Error(), "body closed") {
		b.login.note(err)
	}
	return n, err
}

func (l *login) note(trouble error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trouble = trouble
}

func (l *login) takeTrouble() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	trouble := l.trouble
	l.trouble = nil
	return trouble
}

func (l *login) authenticated(req *http.Request) (*http.Response, error) {
	resp, token, err := l.send(req, "")
	if err != nil || resp.StatusCode != http.StatusUnauthorized || req.Body != nil && req.GetBody == nil {
		return resp, err
	}
	// A token also dies with the credentials that signed it, so try a new one.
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

func (l *login) send(req *http.Request, refused string) (*http.Response, string, error) {
	if err := l.attempt.Err(); err != nil {
		return nil, "", err
	}
	token, err := l.current(refused)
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
	trail.Mark(l.attempt, req.Header)
	resp, err := l.next.RoundTrip(req)
	return resp, token, err
}

func (l *login) current(refused string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.token == refused || l.token == "" || time.Since(l.signed) > tokenAge {
		token, err := l.sign(l.attempt)
		if err != nil {
			return "", err
		}
		l.token = token
		l.signed = time.Now()
	}
	return l.token, nil
}

func isWrite(req *http.Request) bool {
	return req.Method != http.MethodGet && !req.URL.Query().Has("dryRun") && req.URL.Path != reviewPath
}
