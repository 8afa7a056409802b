// Package guard allows only the deletes that the approved plan names. The AWS and Kubernetes transports check here
// before they send one, so no library can bypass it.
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
	"github.com/eksflow/eksflow/workflows/api"
)

// AWS is the Group of every AWS resource. A CRD's group contains a dot, so it cannot collide.
const AWS = "aws"

// AWSRef returns the Ref of an AWS resource.
func AWSRef[Kind ~string](kind Kind, id string) api.ResourceRef {
	return api.ResourceRef{Group: AWS, Kind: string(kind), Name: id}
}

// PartRef returns the Ref of something that exists only within an AWS resource, such as a role's inline policy.
func PartRef(kind api.AWSResourceKind, name, whole string) api.ResourceRef {
	return AWSRef(kind, name+" of "+whole)
}

// RouteAssociation is the kind of a subnet's association with a route table.
const RouteAssociation = "route table association"

// Key returns a short digest of the Ref, so that long lists fit in a payload.
func Key(r api.ResourceRef) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{r.Group, r.Kind, r.Namespace, r.Name}))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// ApprovalKey returns the deletion's key in an Approval. It differs for data, so that approving an object does not
// approve data that it gains later.
func ApprovalKey(d api.Deletion) string {
	if d.Data != "" {
		return Key(d.ResourceRef) + dataSuffix
	}
	return Key(d.ResourceRef)
}

const dataSuffix = "!"

// Approval is what one action may delete.
type Approval struct {
	// Keys has each Deletion's ApprovalKey.
	Keys  []string         `json:"keys,omitempty"`
	Rules []api.DeleteRule `json:"rules,omitempty"`
}

// Covers reports whether the approval includes all of another.
func (a Approval) Covers(other Approval) bool {
	return !slices.ContainsFunc(other.Keys, func(key string) bool { return !slices.Contains(a.Keys, key) }) &&
		!slices.ContainsFunc(other.Rules, func(rule api.DeleteRule) bool { return !slices.Contains(a.Rules, rule) })
}

// Request is a delete that a transport is about to send.
type Request struct {
	// Deletions are the target, followed by its cascade.
	Deletions []api.Deletion
	// Labels and Annotations are the target's, if it is a Kubernetes object.
	Labels, Annotations map[string]string
	// Eviction is set if the request evicts a pod, which respects its PodDisruptionBudget.
	Eviction bool
}

type contextKey struct{}

type state struct {
	keys  map[string]bool
	rules []api.DeleteRule

	mu       sync.Mutex
	withheld error
}

// WithApproval returns a context under which the approved deletes are allowed. Without it, none is.
func WithApproval(ctx context.Context, approval Approval) context.Context {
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

// Check returns a permanent error unless the delete and its whole cascade were approved.
func Check(ctx context.Context, request Request) error {
	s := stateOf(ctx)
	byRule := slices.ContainsFunc(s.rules, func(rule api.DeleteRule) bool { return ruleApproves(rule, request) })
	var unapproved []string
	for i, d := range request.Deletions {
		named := s.keys[ApprovalKey(d)] || s.keys[Key(d.ResourceRef)+dataSuffix]
		// A rule covers its target's stateless cascade, and never data in it.
		if !named && (!byRule || i > 0 && d.Data != "") {
			unapproved = append(unapproved, describeDeletion(d))
		}
	}
	switch target := request.Deletions[0]; {
	case len(unapproved) == 0:
		return nil
	case unapproved[0] == describeDeletion(target):
		return Withhold(ctx, describeDeletion(target))
	default:
		return Withhold(ctx,
			fmt.Sprintf("%s, which would also delete %s", target.ResourceRef, text.JoinFirst(unapproved, 10)))
	}
}

// Names reports whether the approval in ctx names a resource.
func Names(ctx context.Context, ref api.ResourceRef) bool { return stateOf(ctx).keys[Key(ref)] }

func describeDeletion(d api.Deletion) string {
	if d.Data == "" {
		return d.String()
	}
	return fmt.Sprintf("%s (%s)", d.ResourceRef, d.Data)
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

// Withheld returns the error of the first delete that was withheld under ctx, since a library may only have logged it.
func Withheld(ctx context.Context) error {
	s := stateOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withheld
}
