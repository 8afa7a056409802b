package deploy

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// objectsPerField is how many one-line object summaries take as much space as one field with its values.
const objectsPerField = 5

// summarize adds fields to change, within the item's limit. An object whose fields do not fit is reduced to one line,
// so that one large diff does not hide the changes to other objects.
func summarize(change api.Change, fields []api.FieldChange, objects []api.ObjectRef, limit int) api.Change {
	if len(fields) <= limit {
		return plan.WithFields(change, fields, limit)
	}
	isObject := map[string]bool{}
	for _, ref := range objects {
		isObject[ref.String()] = true
	}
	var order []string
	byObject := map[string][]api.FieldChange{}
	for _, field := range fields {
		words := strings.SplitN(field.Path, " ", 3)
		object := strings.Join(words[:min(len(words), 2)], " ")
		if !isObject[object] {
			object = ""
		}
		if byObject[object] == nil {
			order = append(order, object)
		}
		byObject[object] = append(byObject[object], field)
	}

	var summary []api.FieldChange
	remaining := limit
	omitted := 0
	for _, object := range order {
		switch objectFields := byObject[object]; {
		case len(objectFields) == 1 && objectFields[0].Path == object:
			summary = append(summary, objectFields[0])
		case len(objectFields) <= remaining || object == "":
			shown := min(len(objectFields), remaining)
			summary = slices.Concat(summary, objectFields[:shown])
			remaining -= shown
			omitted = omitted + len(objectFields) - shown
		default:
			summary = append(summary, api.FieldChange{
				Path: object, From: "present", To: "changed in " + text.Count(len(objectFields), "field"),
			})
		}
	}
	change = plan.WithFields(change, summary, limit*(1+objectsPerField))
	change.More += omitted
	return change
}
