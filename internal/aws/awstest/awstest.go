// Package awstest serves fake AWS APIs on a loopback port, for unit tests that use the real SDK.
package awstest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/workflows/api"
)

// Account is the account of the fake's credentials.
const Account = "111111111111"

// ec2APIVersion identifies EC2's requests, whose responses differ from those of the other query APIs.
const ec2APIVersion = "2016-11-15"

// Request is one call to the fake.
type Request struct {
	// Key is the Action of a query API, the operation of a JSON API, or "METHOD /path" for a REST API.
	Key  string
	Form url.Values
	Body string
}

// List returns the values of a query API's list parameter: prefix.1, prefix.2 and so on.
func (r Request) List(prefix string) []string {
	var values []string
	for i := 1; r.Form.Has(fmt.Sprint(prefix, ".", i)); i++ {
		values = append(values, r.Form.Get(fmt.Sprint(prefix, ".", i)))
	}
	return values
}

// Error is an error response.
type Error struct {
	Status        int
	Code, Message string
}

// Handler returns a response body or an error. For a query API, the body is the content of the result element.
// Handlers run one at a time.
type Handler func(Request) (string, *Error)

// Server is a fake AWS endpoint. A call that has no handler fails the test.
type Server struct {
	t testing.TB

	mu       sync.Mutex
	handlers map[string]Handler
	requests []Request
}

// New starts a server, and points the AWS SDK at it with dummy credentials until the test ends.
func New(t testing.TB) *Server {
	s := &Server{t: t, handlers: map[string]Handler{}}
	s.Respond("GetCallerIdentity",
		"<Account>"+Account+"</Account><Arn>arn:aws:sts::"+Account+":assumed-role/worker/pod</Arn>")
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "dummy")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "dummy")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return s
}

// Handle sets the handler for a Request.Key.
func (s *Server) Handle(key string, handler Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[key] = handler
}

// Respond makes a call succeed with a fixed body.
func (s *Server) Respond(key, body string) {
	s.Handle(key, func(Request) (string, *Error) { return body, nil })
}

// Fail makes a call fail.
func (s *Server) Fail(key string, status int, code, message string) {
	s.Handle(key, func(Request) (string, *Error) { return "", &Error{status, code, message} })
}

// Requests returns the calls received so far that have a key.
func (s *Server) Requests(key string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return r.Key != key })
}

// Pool returns a pool with no practical rate limit.
func (s *Server) Pool() *aws.Pool {
	pool, err := aws.NewPool(s.t.Context(), 1e6, aws.NoMeter{})
	require.NoError(s.t, err)
	return pool
}

// Session returns a session with the fake's own credentials.
func (s *Server) Session() *aws.Session {
	session, err := s.Pool().Session(s.t.Context(), api.ClusterRef{Region: "us-west-2"}, "")
	require.NoError(s.t, err)
	return session
}

// WriteContext returns a context in which the fence allows writes, and the delete guard allows what is approved.
func WriteContext(t testing.TB, approval guard.Approval) context.Context {
	return fence.NewContext(guard.WithApproval(t.Context(), approval), func(context.Context) error { return nil })
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	action := r.FormValue("Action")
	body, _ := io.ReadAll(r.Body)
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	request := Request{Key: cmp.Or(action, operation, r.Method+" "+r.URL.Path), Form: r.Form, Body: string(body)}
	result, failure := s.dispatch(request)
	isEC2 := r.FormValue("Version") == ec2APIVersion
	if failure != nil {
		w.Header().Set("X-Amzn-Errortype", failure.Code)
		w.WriteHeader(failure.Status)
		result = fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", failure.Code, failure.Message)
	}
	switch {
	case failure != nil && action == "":
		result = fmt.Sprintf(`{"message":%q}`, failure.Message)
	case failure != nil && isEC2:
		result = "<Response><Errors>" + result + "</Errors></Response>"
	case failure != nil:
		result = "<ErrorResponse>" + result + "</ErrorResponse>"
	case isEC2:
		result = "<Response>" + result + "</Response>"
	case action != "":
		result = fmt.Sprintf("<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", action, result)
	}
	_, _ = io.WriteString(w, result)
}

func (s *Server) dispatch(request Request) (string, *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	handler := s.handlers[request.Key]
	if handler == nil {
		s.t.Errorf("unexpected AWS call: %s", request.Key)
		return "", &Error{http.StatusBadRequest, "UnexpectedCall", request.Key}
	}
	return handler(request)
}
