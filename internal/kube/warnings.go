package kube

import (
	"context"
	"strings"
)

type unknownFieldsKey struct{}

// NoteUnknownFields has the fields that the server drops from a write under ctx added to a list.
func NoteUnknownFields(ctx context.Context, list *[]string) context.Context {
	return context.WithValue(ctx, unknownFieldsKey{}, list)
}

// warnings ignores all that the API server warns of, but for NoteUnknownFields.
type warnings struct{}

func (warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, message string) {
	list, wanted := ctx.Value(unknownFieldsKey{}).(*[]string)
	if field, unknown := strings.CutPrefix(message, "unknown field "); wanted && unknown {
		*list = append(*list, strings.Trim(field, `"`))
	}
}
