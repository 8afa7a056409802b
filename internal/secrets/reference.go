// Package secrets finds references to secrets, resolves them on the worker,
// and keeps their values out of whatever the worker reports.
package secrets

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// Advice says what to write in place of a literal secret.
const Advice = "write a reference, such as ${secretsmanager:NAME#KEY} or ${ssm:/NAME}, or turn on payload encryption"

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
	// A second $ in front makes it plain text.
	opening   = regexp.MustCompile(`(^|[^$])\$\{(secretsmanager|ssm):`)
	reference = regexp.MustCompile(`\$?\$\{(secretsmanager|ssm):([\w/+=.@:-]+)(?:#([^}"]+))?\}`)
)

// Mentioned is true if s has a reference, well formed or not.
func Mentioned(s string) bool {
	// An escaped reference is text up to its end, whatever its key holds.
	return strings.Contains(s, "${") && opening.MatchString(reference.ReplaceAllStringFunc(s, func(match string) string {
		if escaped(match) {
			return " "
		}
		return match
	}))
}

func escaped(match string) bool { return strings.HasPrefix(match, "$$") }

// Check finds a reference that is not well formed.
func Check(s string) error {
	// The space keeps what stood on either side from joining into an opening.
	if Mentioned(reference.ReplaceAllString(s, " ")) {
		return fmt.Errorf("has a broken secret reference; write ${%s:NAME}, ${%s:NAME#KEY} or ${%s:/NAME}", SecretsManager, SecretsManager, ParameterStore)
	}
	return nil
}

// CheckJSON is Check for every string in a document.
func CheckJSON(document json.RawMessage) error { return Check(string(document)) }
