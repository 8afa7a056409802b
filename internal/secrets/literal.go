package secrets

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// secretFields are where a Secret, or a merge patch for one, holds its values.
type secretFields struct {
	APIVersion string                     `json:"apiVersion"`
	Kind       string                     `json:"kind"`
	Data       map[string]json.RawMessage `json:"data"`
	StringData map[string]json.RawMessage `json:"stringData"`
	Items      []json.RawMessage          `json:"items"`
}

// InObject is true of a Secret, or a List with one, that holds a value with no reference in it.
//
//workflowcheck:ignore
func InObject(object json.RawMessage) bool {
	var fields secretFields
	_ = json.Unmarshal(object, &fields) // Whatever has another shape is not a Secret.
	return fields.Kind == "Secret" && fields.literal() || slices.ContainsFunc(fields.Items, InObject)
}

// InPatch is InObject for a patch whose target is a Secret.
//
//workflowcheck:ignore
func InPatch(patch json.RawMessage) bool {
	var operations []struct {
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	if json.Unmarshal(patch, &operations) != nil {
		var fields secretFields
		_ = json.Unmarshal(patch, &fields)
		return fields.literal()
	}
	for _, op := range operations {
		var whole secretFields
		switch {
		case !strings.HasPrefix(op.Path, "/data") && !strings.HasPrefix(op.Path, "/stringData"):
		case json.Unmarshal(op.Value, &whole.Data) == nil:
			if whole.literal() {
				return true
			}
		case literal(op.Value):
			return true
		}
	}
	return false
}

func (f secretFields) literal() bool {
	for _, values := range []map[string]json.RawMessage{f.Data, f.StringData} {
		for _, value := range values {
			if literal(value) {
				return true
			}
		}
	}
	return false
}

func literal(value json.RawMessage) bool {
	var s string
	if json.Unmarshal(value, &s) != nil {
		return len(value) > 0
	}
	return s != "" && !Mentioned(unencoded(s))
}

// unencoded is a value of a Secret's data as it was written. A generator may have put a reference into base64.
func unencoded(s string) string {
	if decoded, err := base64.StdEncoding.DecodeString(s); err == nil {
		return string(decoded)
	}
	return s
}
