// Package trail names the step in each request's User-Agent, so that CloudTrail
// and the Kubernetes audit log say which step made a call.
package trail

import (
	"context"
	"net/http"
	"strings"
)

const maxStep = 200

type key struct{}

// With has the requests that are marked under ctx name a step.
func With(ctx context.Context, step string) context.Context {
	// The step goes into a comment in a header, which takes only some of ASCII.
	step = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`()\`, r) {
			return -1
		}
		return r
	}, step)
	return context.WithValue(ctx, key{}, step[:min(len(step), maxStep)])
}

// Mark adds ctx's step, if it has one. No signature covers the header.
func Mark(ctx context.Context, header http.Header) {
	if step, ok := ctx.Value(key{}).(string); ok {
		header.Set("User-Agent", header.Get("User-Agent")+" (step: "+step+")")
	}
}
