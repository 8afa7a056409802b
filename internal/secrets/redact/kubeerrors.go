package redact

import (
	"regexp"
	"strings"
)

// maxShownValueLength is the longest that a label's value can be. A longer string is more likely a whole object.
const maxShownValueLength = 63

var (
	// fieldErrorPattern matches the start of an API server error that quotes a field's value.
	fieldErrorPattern = regexp.MustCompile(`(?:(\S*): )?(?:Invalid|Unsupported|Duplicate) value: `)
	// goValuePattern matches the start of a value printed by Go, as in the errors of server-side apply
	// and strategic merge patches.
	goValuePattern = regexp.MustCompile(`\bmap\[|&\w+\.\w+\{`)
	// specDiffPattern matches the diff in an error about an immutable pod or claim. It includes the
	// lines around each change.
	specDiffPattern = regexp.MustCompile(`\n(?:@@ -\d|[ \x{a0}]+&?\w+\.\w+\{)[^\n]*(?:\n[-+@ \t\x{a0}][^\n]*)*`)

	scalarPattern  = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|[^:{\[\n]*)`)
	goTypePattern  = regexp.MustCompile(`^(?:[&*]|\[\]|map\[\w+\])*[\w.]*(?: \{\})?\{`)
	pathKeyPattern = regexp.MustCompile(`[\w-]+`)
)

// hideQuotedValues hides the values that a Kubernetes error quotes. Unless all is set, it keeps a short value of an
// ordinary field, since that is nearly always the mistake that the reader is looking for.
func hideQuotedValues(message string, all bool) string {
	message = specDiffPattern.ReplaceAllString(message, " "+Hidden)
	var out strings.Builder
	for at := fieldErrorPattern.FindStringSubmatchIndex(
		message); at != nil; at = fieldErrorPattern.FindStringSubmatchIndex(message) {
		path := message[max(at[2], 0):max(at[3], 0)]
		rest := message[at[1]:]
		end, isScalar := valueEnd(rest)
		out.WriteString(message[:at[1]])
		if keys := pathKeyPattern.FindAllString(path, -1); all || !isScalar ||
			end > maxShownValueLength+2 || mayHoldSecret(keys) {
			out.WriteString(Hidden)
		} else {
			out.WriteString(rest[:end])
		}
		message = rest[end:]
	}
	return hideGoValues(out.String() + message)
}

func hideGoValues(message string) string {
	var out strings.Builder
	for at := goValuePattern.FindStringIndex(message); at != nil; at = goValuePattern.FindStringIndex(message) {
		end := at[1] - 1 + bracketEnd(message[at[1]-1:])
		if found := message[at[0]:end]; found == "map[string]" { // A type, not a value.
			out.WriteString(message[:end])
		} else {
			out.WriteString(message[:at[0]] + Hidden)
		}
		message = message[end:]
	}
	return out.String() + message
}

// valueEnd returns the length of the JSON or Go value at the start of s, and whether it is a scalar.
func valueEnd(s string) (end int, isScalar bool) {
	if name := goTypePattern.FindString(s); name != "" {
		return len(name) - 1 + bracketEnd(s[len(name)-1:]), false
	}
	if strings.HasPrefix(s, "[") {
		return bracketEnd(s), false
	}
	return len(scalarPattern.FindString(s)), true
}

// bracketEnd returns the index after the bracket that closes s[0], or the length of s if there is none.
func bracketEnd(s string) int {
	depth, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}
