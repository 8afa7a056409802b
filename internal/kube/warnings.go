package kube

import (
	"context"
	"strings"
)

type unknownFieldsKey struct{}

// CollectUnknownFields returns a context that appends to list each field that the server drops from a write.
func CollectUnknownFields(ctx context.Context, list *[]string) context.Context {
	return context.WithValue(ctx, unknownFieldsKey{}, list)
}

// warningHandler collects the API server's warnings about unknown fields, if the context asks for that, and ignores all
// others.
type warningHandler struct{}

func (warningHandler) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, message string) {
	list, wanted := ctx.Value(unknownFieldsKey{}).(*[]string)
	if field, unknown := strings.CutPrefix(message, "unknown field "); wanted && unknown {
		*list = append(*list, strings.Trim(field, `"`))
	}
}
