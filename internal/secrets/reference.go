// Package secrets finds references to secrets, resolves them on the worker,
// and keeps their values out of whatever the worker reports.
package secrets

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/eksflow/eksflow/internal/variables"
)

// LiteralAdvice ends an error about a literal secret, and says what to write instead.
const LiteralAdvice = "write a reference, such as ${secretsmanager:NAME#KEY} or ${ssm:/NAME}, " +
	"or turn on payload encryption"

// The stores that a reference can name.
const (
	SecretsManager = "secretsmanager"
	ParameterStore = "ssm"
)

// Reference is ${store:name} or, for one key of a JSON secret, ${store:name#key}.
type Reference struct{ Store, Name, Key string }

func (r Reference) String() string {
	return strings.TrimSuffix(r.Store+":"+r.Name+"#"+r.Key, "#")
}

var (
	// A second $ in front escapes a reference.
	referenceStart   = regexp.MustCompile(`(^|[^$])\$\{(secretsmanager|ssm):`)
	referencePattern = regexp.MustCompile(`\$?\$\{(secretsmanager|ssm):([\w/+=.@:-]+)(?:#([^}"]+))?\}`)
)

// HasReference reports whether s contains a secret reference, valid or not.
func HasReference(s string) bool {
	// An escaped reference is plain text up to its closing brace, even if its key looks like another reference.
	return strings.Contains(s, "${") &&
		referenceStart.MatchString(referencePattern.ReplaceAllStringFunc(s, func(match string) string {
			if isEscaped(match) {
				return " "
			}
			return match
		}))
}

func isEscaped(match string) bool { return strings.HasPrefix(match, "$$") }

// ValidateReferences returns an error if s contains a malformed reference.
func ValidateReferences(s string) error {
	// The space keeps the text on either side from joining into the start of a new reference.
	if HasReference(referencePattern.ReplaceAllString(s, " ")) {
		return fmt.Errorf("has a broken secret reference; write ${%s:NAME}, ${%s:NAME#KEY} or ${%s:/NAME}",
			SecretsManager, SecretsManager, ParameterStore)
	}
	return nil
}

// ValidateReferencesInJSON returns an error if any string in a JSON document contains a malformed reference, or a
// misspelt variable. A reference's name may have variables in it.
func ValidateReferencesInJSON(document json.RawMessage) error {
	if err := variables.Check(document, variables.AnyRole); err != nil {
		return err
	}
	return ValidateReferences(variables.Mask(string(document)))
}
