package secrets

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/eksflow/eksflow/internal/problem"
)

// Hidden stands where a secret would be shown.
const Hidden = "(hidden)"

// Resolver serves one activity attempt, and remembers every value that it gave out.
type Resolver struct {
	fetch func(context.Context, Reference) (string, error)

	mu      sync.Mutex
	fetched map[Reference]string
	forms   []string
}

// NewResolver reads whole secrets with fetch.
func NewResolver(fetch func(context.Context, Reference) (string, error)) *Resolver {
	return &Resolver{fetch: fetch, fetched: map[Reference]string{}}
}

// Text replaces every reference in s.
func (r *Resolver) Text(ctx context.Context, s string) (string, error) {
	if err := Check(s); err != nil {
		return "", problem.New(problem.BadInput, "a value %v", err)
	}
	var failure error
	resolved := reference.ReplaceAllStringFunc(s, func(match string) string {
		if escaped(match) {
			return match[1:]
		}
		parts := reference.FindStringSubmatch(match)
		value, err := r.value(ctx, Reference{Store: parts[1], Name: parts[2], Key: parts[3]})
		failure = cmp.Or(failure, err)
		return value
	})
	return resolved, failure
}

func (r *Resolver) value(ctx context.Context, ref Reference) (string, error) {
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
			return "", problem.New(problem.BadInput, "secret %s is not a JSON object with the key %q; correct the reference", whole, ref.Key)
		}
		if json.Unmarshal(fields[ref.Key], &value) != nil {
			value = string(fields[ref.Key])
		}
	}
	r.Remember(value)
	return value, nil
}

// Tree replaces the references in every string of a decoded JSON value, in place.
func (r *Resolver) Tree(ctx context.Context, value any) (_ any, err error) {
	switch node := value.(type) {
	case string:
		if strings.Contains(node, "${") {
			return r.Text(ctx, node)
		}
	case []any:
		for i := 0; i < len(node) && err == nil; i++ {
			node[i], err = r.Tree(ctx, node[i])
		}
	case map[string]any:
		for key := range node {
			if node[key], err = r.Tree(ctx, node[key]); err != nil {
				break
			}
		}
	}
	return value, err
}

// Data resolves one value of a Secret's data field, and returns it in base64.
func (r *Resolver) Data(ctx context.Context, s string) (string, error) {
	if !Mentioned(unencoded(s)) {
		r.Remember(unencoded(s))
		return s, nil
	}
	resolved, err := r.Text(ctx, unencoded(s))
	return base64.StdEncoding.EncodeToString([]byte(resolved)), err
}

// shortest is the least that is worth hiding. Less would blank out every message.
const shortest = 4

// Remember has Redact hide a value, in the forms that errors tend to quote it.
func (r *Resolver) Remember(value string) {
	quoted, _ := json.Marshal(value) // A string always encodes.
	forms := []string{value, strings.Trim(string(quoted), `"`), strings.Trim(strconv.Quote(value), `"`), url.QueryEscape(value), hex.EncodeToString([]byte(value))}
	forms = append(forms, strings.Split(strings.ReplaceAll(value, "\r", ""), "\n")...)
	forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value)))
	// Within longer text, base64 may begin at any of three offsets.
	for offset := range min(3, len(value)) {
		middle := value[offset:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(middle[:len(middle)/3*3])))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, form := range forms {
		if form = strings.TrimSpace(form); len(form) >= shortest {
			r.forms = append(r.forms, form, strings.ToLower(form), strings.ToUpper(form))
		}
	}
}

// echoed is where the API server quotes a value, which a chart may have made from a secret in any way.
var echoed = regexp.MustCompile(`((?:Invalid|Unsupported|Duplicate) value: )(?:"(?:[^"\\]|\\.)*"|\{.*\}|[^:]*)`)

// Redact hides every value that the resolver has seen.
func (r *Resolver) Redact(message string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.forms) == 0 {
		return message
	}
	slices.SortFunc(r.forms, func(a, b string) int { return len(b) - len(a) })
	for _, form := range r.forms {
		message = strings.ReplaceAll(message, form, Hidden)
	}
	return echoed.ReplaceAllString(message, "${1}"+Hidden)
}
