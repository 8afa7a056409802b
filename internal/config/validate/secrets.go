package validate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

// RotateAdvice ends the error of a workflow that was handed a literal secret.
const RotateAdvice = "It is now in Temporal's history, unencrypted: rotate it. Then " + secrets.LiteralAdvice

// Literal is a field that holds a secret itself, instead of a reference to one.
type Literal struct {
	Path string
	// ValuesPath is the field's path within a release's values. It is empty for any other field.
	ValuesPath string
}

// HarmlessAdvice returns advice for the case that the value is not a secret, if there is any.
func (l Literal) HarmlessAdvice() string {
	if l.ValuesPath == "" {
		return ""
	}
	return fmt.Sprintf(". If it is no secret, give the release harmless: [%q]", l.ValuesPath)
}

// LiteralSecrets lists the fields that must not enter an unencrypted history. It does not look into packed files.
func LiteralSecrets(c api.Cluster) []Literal {
	var found []Literal
	add := func(path string, isLiteral bool) {
		if isLiteral {
			found = append(found, Literal{Path: path})
		}
	}
	for _, item := range spec.Items(c) {
		switch at := item.Path; {
		case item.Manifest != nil:
			add(at+".password", hasLiteralPassword(item.Manifest.Remote))
			add(at+".url", hasCredentialInQuery(item.Manifest.URL))
			for i, object := range item.Manifest.Objects {
				add(fmt.Sprintf("%s.objects[%d]", at, i), secrets.HasLiteralInObject(object))
			}
		case item.Release != nil:
			add(at+".password", hasLiteralPassword(item.Release.Remote))
			add(at+".chart", hasCredentialInQuery(item.Release.Chart))
			add(at+".repo", hasCredentialInQuery(item.Release.Repo))
			for _, path := range literalValues(*item.Release) {
				found = append(found, Literal{Path: at + ".values." + path, ValuesPath: path})
			}
		case item.Patch.Target.IsSecret():
			add(at, secrets.HasLiteralInPatch(item.Patch.Apply) || secrets.HasLiteralInPatch(item.Patch.Restore))
		}
	}
	return found
}

func hasLiteralPassword(r api.Remote) bool {
	return r.Password != "" && !secrets.HasReference(r.Password)
}

// hasCredentialInQuery reports whether a URL's query holds a literal credential.
func hasCredentialInQuery(address string) bool {
	return strings.Contains(address, "?") && len(redact.Credentials(address)) > 0
}

// literalValues returns the paths of a release's values that hold credentials. It is deterministic, though its decoder
// uses maps and reflection.
//
//workflowcheck:ignore
func literalValues(r api.Release) (paths []string) {
	var values any
	_ = json.Unmarshal(r.Values, &values) // Values that do not parse are reported as that.
	for _, found := range redact.Credentials(values) {
		covers := func(harmless string) bool {
			rest, below := strings.CutPrefix(found.Path, harmless)
			return below && (rest == "" || rest[0] == '.' || rest[0] == '[')
		}
		if !slices.ContainsFunc(r.Harmless, covers) {
			paths = append(paths, found.Path)
		}
	}
	return slices.Compact(paths)
}

// checkQuery allows a secret reference in a URL's query, but not in its host or path.
func checkQuery(ps *strict.Problems, at, address string) {
	base, query, _ := strings.Cut(address, "?")
	if secrets.HasReference(base) || secrets.HasReference(query) && !strings.HasPrefix(base, "http") {
		ps.Add(at, "may have a secret reference only in the query of an http or https address, "+
			"as in https://HOST/PATH?${ssm:/NAME}")
	} else if err := secrets.ValidateReferences(query); err != nil {
		ps.Add(at, "%v", err)
	}
}
