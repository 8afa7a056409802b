// Package awsapi is the sandbox's AWS endpoint. It authenticates each call,
// applies faults, hands it to a service and journals it.
package awsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const maxBody = 64 << 20

// Call is one AWS API call that the endpoint is handling.
type Call struct {
	journal.Call
	HTTP   *http.Request
	Body   []byte
	Caller iam.Identity
}

// Target returns the fields of the call that faults match on.
func (c *Call) Target() fault.Target {
	return fault.Target{
		Cluster: c.Cluster, Principal: c.Principal, Operation: c.Operation, Resource: c.Resource,
		UserAgent: c.UserAgent,
	}
}

// Scope is an account and a region.
type Scope struct {
	Account, Region string
}

// Scope returns the call's account and region. The account is not yet known in Route.
func (c *Call) Scope() Scope { return Scope{c.Caller.Account, c.Region} }

// Detached returns a copy of the call that its caller cannot interrupt, for a write that the sandbox keeps track of.
func (c *Call) Detached() *Call {
	detached := *c
	detached.HTTP = c.HTTP.WithContext(context.WithoutCancel(c.HTTP.Context()))
	return &detached
}

// Reply is a complete response. It is buffered until the call is journalled.
type Reply struct {
	Status    int
	Header    http.Header
	Body      []byte
	ErrorCode string
}

// JSON returns a successful reply.
func JSON(body any) (Reply, error) {
	data, err := json.Marshal(body)
	return Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: data}, err
}

// Service is one AWS service.
type Service interface {
	// Route sets the call's Operation, Cluster, Resource and Write, with no side effects, and returns the function
	// that executes the call.
	Route(*Call) func() (Reply, error)
}

// Endpoint serves every AWS service on one address.
type Endpoint struct {
	Directory *iam.Directory
	Faults    *fault.Set
	Journal   *journal.Writer[journal.Call]
	// Services is keyed by signing name. Fallback gets the rest.
	Services map[string]Service
	Fallback Service
}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := &Call{Call: journal.Call{Time: time.Now(), UserAgent: r.UserAgent()}, HTTP: r}
	var err error
	if call.Body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply, hit := e.handle(call)
	call.Status, call.ErrorCode = reply.Status, reply.ErrorCode
	e.Journal.Append(call.Call)

	if hit != nil && hit.Kind != scenario.Error && hit.Kind != scenario.Throttle {
		if hit.Kind != scenario.HangReply || hit.Wait(r.Context()) != nil {
			fault.ResetRequestConn(r)
			return
		}
	}
	maps.Copy(w.Header(), reply.Header)
	w.Header().Set("X-Amzn-Requestid", uuid.NewString())
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // fails only if the client has disconnected
}

func (e *Endpoint) handle(call *Call) (Reply, *fault.Hit) {
	signature, err := iam.ParseSignature(call.HTTP)
	call.Service = signature.Service
	call.Region = signature.Region
	serve := cmp.Or(e.Services[call.Service], e.Fallback).Route(call)
	if err == nil {
		call.Caller, err = e.Directory.Verify(call.HTTP, call.Body, signature)
	}
	call.Principal = call.Caller.ARN
	call.Session = call.Caller.Session
	if err != nil {
		return authenticationError(call, err).reply(call), nil
	}
	hit := e.Faults.Trigger(call.Target(), scenario.CallFaults...)
	if hit != nil {
		call.Fault = string(hit.Kind)
		switch hit.Kind {
		case scenario.Reset:
			return Reply{}, hit
		case scenario.Hold:
			if hit.Wait(call.HTTP.Context()) != nil {
				return Reply{}, hit
			}
			hit = nil
		case scenario.Throttle:
			code := cmp.Or(hit.Code, "ThrottlingException")
			return Errorf(http.StatusTooManyRequests, code, "Rate exceeded").reply(call), hit
		case scenario.Error:
			return injectedError(hit.Fault).reply(call), hit
		default:
			// LoseReply and HangReply act after the call, in ServeHTTP.
		}
	}
	reply, err := serve()
	if err != nil {
		failure := Errorf(http.StatusInternalServerError, "ServerException", "sandbox: %v", err)
		errors.As(err, &failure)
		return failure.reply(call), hit
	}
	return reply, hit
}
