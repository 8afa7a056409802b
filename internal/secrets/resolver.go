package secrets

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"sync"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets/redact"
)

// Resolver resolves references for one activity attempt. It fetches each secret once, and remembers every value that
// it returns so that Redact can hide it.
type Resolver struct {
	redact.Secrets
	fetch func(context.Context, Reference) (string, error)

	mu      sync.Mutex
	fetched map[Reference]string
}

// NewResolver returns a Resolver that calls fetch to read a whole secret.
func NewResolver(fetch func(context.Context, Reference) (string, error)) *Resolver {
	return &Resolver{fetch: fetch, fetched: map[Reference]string{}}
}

// ResolveString returns s with every reference replaced by its value.
func (r *Resolver) ResolveString(ctx context.Context, s string) (string, error) {
	if err := ValidateReferences(s); err != nil {
		return "", problem.New(problem.BadInput, "a value %v", err)
	}
	var firstErr error
	resolved := referencePattern.ReplaceAllStringFunc(s, func(match string) string {
		if isEscaped(match) {
			return match[1:]
		}
		parts := referencePattern.FindStringSubmatch(match)
		value, err := r.lookUp(ctx, Reference{Store: parts[1], Name: parts[2], Key: parts[3]})
		firstErr = cmp.Or(firstErr, err)
		return value
	})
	return resolved, firstErr
}

func (r *Resolver) lookUp(ctx context.Context, ref Reference) (string, error) {
	whole := Reference{Store: ref.Store, Name: ref.Name}
	r.mu.Lock()
	value, known := r.fetched[whole]
	r.mu.Unlock()
	if !known {
		var err error
		if value, err = r.fetch(ctx, whole); err != nil {
			return "", err
		}
	}
	r.mu.Lock()
	r.fetched[whole] = value
	r.mu.Unlock()

	if ref.Key != "" {
		var fields map[string]json.RawMessage
		if json.Unmarshal([]byte(value), &fields) != nil || fields[ref.Key] == nil {
			return "", problem.New(problem.BadInput,
				"secret %s is not a JSON object with the key %q; correct the reference", whole, ref.Key)
		}
		if json.Unmarshal(fields[ref.Key], &value) != nil {
			value = string(fields[ref.Key])
		}
	}
	r.Remember(value)
	return value, nil
}

// ResolveTree replaces the references in every string of a decoded JSON value. It changes maps and lists in place.
func (r *Resolver) ResolveTree(ctx context.Context, value any) (_ any, err error) {
	switch node := value.(type) {
	case string:
		if strings.Contains(node, "${") {
			return r.ResolveString(ctx, node)
		}
	case []any:
		for i := 0; i < len(node) && err == nil; i++ {
			node[i], err = r.ResolveTree(ctx, node[i])
		}
	case map[string]any:
		for key := range node {
			if node[key], err = r.ResolveTree(ctx, node[key]); err != nil {
				break
			}
		}
	}
	return value, err
}

// ResolveSecretData resolves one value of a Secret's data field, and returns it in base64.
func (r *Resolver) ResolveSecretData(ctx context.Context, s string) (string, error) {
	if !HasReference(decodeIfBase64(s)) {
		r.Remember(decodeIfBase64(s))
		return s, nil
	}
	resolved, err := r.ResolveString(ctx, decodeIfBase64(s))
	return base64.StdEncoding.EncodeToString([]byte(resolved)), err
}
