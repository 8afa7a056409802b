// Package useragent names the step in each request's User-Agent, so that CloudTrail
// and the Kubernetes audit log say which step made a call.
package useragent

import (
	"context"
	"net/http"
	"strings"
)

const maxStepLength = 200

type contextKey struct{}

// WithStep returns a context that carries the name of a step, for the User-Agent of requests made under it.
func WithStep(ctx context.Context, step string) context.Context {
	// The step goes into a header comment, which allows only some ASCII characters.
	step = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`()\`, r) {
			return -1
		}
		return r
	}, step)
	return context.WithValue(ctx, contextKey{}, step[:min(len(step), maxStepLength)])
}

// AppendStep appends ctx's step, if it has one, to the User-Agent header. Request signatures do not cover that header.
func AppendStep(ctx context.Context, header http.Header) {
	if step, ok := ctx.Value(contextKey{}).(string); ok {
		header.Set("User-Agent", header.Get("User-Agent")+" (step: "+step+")")
	}
}
