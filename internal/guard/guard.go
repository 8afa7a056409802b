// Package guard holds every delete to the approved plan. The AWS and Kubernetes
// transports ask here before they send one, so no library can go around it.
package guard

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"sync"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// AWS is the Group of every AWS resource. A CRD's group has a dot, so none can share it.
const AWS = "aws"

// Ref names a Kubernetes object, under any version of its API, or an AWS resource.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// InAWS names an AWS resource by its ID.
func InAWS[Kind ~string](kind Kind, id string) Ref {
	return Ref{Group: AWS, Kind: string(kind), Name: id}
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Key is a short digest of the Ref, so that long lists fit in a payload.
func (r Ref) Key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{r.Group, r.Kind, r.Namespace, r.Name}))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// Deletion is one thing that will be deleted.
type Deletion struct {
	Ref
	// Via names the deletion that takes this one along. It is empty for a direct delete.
	Via string `json:"via,omitempty"`
	// Data says why the thing holds data. It is empty if it holds none.
	Data string `json:"data,omitempty"`
}

// ApprovalKey differs for data, so that approving a thing does not approve data that it gains later.
func (d Deletion) ApprovalKey() string {
	if d.Data != "" {
		return d.Key() + dataSuffix
	}
	return d.Key()
}

const dataSuffix = "!"

// Approval is what one action may delete.
type Approval struct {
	// Keys has each Deletion's ApprovalKey.
	Keys  []string `json:"keys,omitempty"`
	Rules []Rule   `json:"rules,omitempty"`
}

// Covers is true if the approval includes all of another.
func (a Approval) Covers(other Approval) bool {
	return !slices.ContainsFunc(other.Keys, func(key string) bool { return !slices.Contains(a.Keys, key) }) &&
		!slices.ContainsFunc(other.Rules, func(rule Rule) bool { return !slices.Contains(a.Rules, rule) })
}

// Request is a delete that a transport is about to send.
type Request struct {
	// Deletions are the thing itself, and then all that goes with it.
	Deletions []Deletion
	// Labels and Annotations are the thing's own, where it is a Kubernetes object.
	Labels, Annotations map[string]string
	// Eviction is set where a pod is evicted, within its budget.
	Eviction bool
}

type contextKey struct{}

type state struct {
	keys  map[string]bool
	rules []Rule

	mu       sync.Mutex
	withheld error
}

// With lets the approved deletes through under ctx. Without it, none goes through.
func With(ctx context.Context, approval Approval) context.Context {
	s := &state{keys: map[string]bool{}, rules: approval.Rules}
	for _, key := range approval.Keys {
		s.keys[key] = true
	}
	return context.WithValue(ctx, contextKey{}, s)
}

func stateOf(ctx context.Context) *state {
	if s, ok := ctx.Value(contextKey{}).(*state); ok {
		return s
	}
	return &state{}
}

// Check returns a permanent error unless the delete, and all that it takes along, was approved.
func Check(ctx context.Context, request Request) error {
	s := stateOf(ctx)
	byRule := slices.ContainsFunc(s.rules, func(rule Rule) bool { return rule.approves(request) })
	var unapproved []string
	for i, d := range request.Deletions {
		named := s.keys[d.ApprovalKey()] || s.keys[d.Key()+dataSuffix]
		// A rule covers the stateless things that go with its object, and never their data.
		if !named && (!byRule || i > 0 && d.Data != "") {
			unapproved = append(unapproved, d.describe())
		}
	}
	switch target := request.Deletions[0]; {
	case len(unapproved) == 0:
		return nil
	case unapproved[0] == target.describe():
		return Withhold(ctx, target.describe())
	default:
		return Withhold(ctx, fmt.Sprintf("%s, which would take along %s", target.Ref, text.Some(unapproved, 10)))
	}
}

func (d Deletion) describe() string {
	if d.Data == "" {
		return d.String()
	}
	return fmt.Sprintf("%s (%s)", d.Ref, d.Data)
}

// Withhold records that a delete was not sent, and returns the error that says so.
func Withhold(ctx context.Context, what string) error {
	err := problem.New(problem.Refused, "withheld the delete of %s: the approved plan does not name that. "+
		"Run again for a new plan, and review what it deletes", what)
	s := stateOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.withheld == nil {
		s.withheld = err
	}
	return err
}

// Withheld returns the first delete that was withheld under ctx, since a library may only have logged it.
func Withheld(ctx context.Context) error {
	s := stateOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withheld
}
