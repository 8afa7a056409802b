package secrets

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/variables"
)

// secretFields are the fields in which a Secret, or a merge patch for one, holds its values.
type secretFields struct {
	Kind       string                     `json:"kind"`
	Data       map[string]json.RawMessage `json:"data"`
	StringData map[string]json.RawMessage `json:"stringData"`
	Items      []json.RawMessage          `json:"items"`
}

// HasLiteralInObject reports whether a Secret, or a Secret in a List, holds a value that has no reference in it.
//
//workflowcheck:ignore
func HasLiteralInObject(object json.RawMessage) bool {
	var fields secretFields
	_ = json.Unmarshal(object, &fields) // An object of another shape is not a Secret.
	return fields.Kind == "Secret" && fields.hasLiteral() || slices.ContainsFunc(fields.Items, HasLiteralInObject)
}

// HasLiteralInPatch reports whether a merge patch or a JSON patch for a Secret sets a value that has no
// reference in it.
//
//workflowcheck:ignore
func HasLiteralInPatch(patch json.RawMessage) bool {
	var operations []struct {
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	if json.Unmarshal(patch, &operations) != nil {
		var fields secretFields
		_ = json.Unmarshal(patch, &fields)
		return fields.hasLiteral()
	}
	for _, op := range operations {
		var whole secretFields
		switch {
		case !strings.HasPrefix(op.Path, "/data") && !strings.HasPrefix(op.Path, "/stringData"):
		case json.Unmarshal(op.Value, &whole.Data) == nil:
			if whole.hasLiteral() {
				return true
			}
		case isLiteral(op.Value):
			return true
		}
	}
	return false
}

func (f secretFields) hasLiteral() bool {
	for _, values := range []map[string]json.RawMessage{f.Data, f.StringData} {
		for _, value := range values {
			if isLiteral(value) {
				return true
			}
		}
	}
	return false
}

func isLiteral(value json.RawMessage) bool {
	var s string
	if json.Unmarshal(value, &s) != nil {
		return len(value) > 0
	}
	return s != "" && !variables.IsOne(s) && !HasReference(decodeIfBase64(s))
}

// decodeIfBase64 returns s decoded from base64, or s itself if it is not base64. A generator may have
// encoded a reference.
func decodeIfBase64(s string) string {
	if decoded, err := base64.StdEncoding.DecodeString(s); err == nil {
		return string(decoded)
	}
	return s
}
