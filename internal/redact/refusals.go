package redact

import (
	"regexp"
	"strings"
)

// longestQuote is that of a label's value. A longer one is more likely a whole object, written as a string.
const longestQuote = 63

var (
	// fieldError is how the API server begins to quote a field's value.
	fieldError = regexp.MustCompile(`(?:(\S*): )?(?:Invalid|Unsupported|Duplicate) value: `)
	// dump begins a value that Go has printed, as in the errors of server-side apply and of strategic merge patches.
	dump = regexp.MustCompile(`\bmap\[|&\w+\.\w+\{`)
	// specDiff follows the refusal to change a pod or a claim. It has the lines around each change too.
	specDiff = regexp.MustCompile(`\n(?:@@ -\d|[ \x{a0}]+&?\w+\.\w+\{)[^\n]*(?:\n[-+@ \t\x{a0}][^\n]*)*`)

	scalar    = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|[^:{\[\n]*)`)
	typeName  = regexp.MustCompile(`^(?:[&*]|\[\]|map\[\w+\])*[\w.]*(?: \{\})?\{`)
	pathWords = regexp.MustCompile(`[\w-]+`)
)

// hideQuotes hides the values in a refusal from Kubernetes. Unless all is set, it leaves a short one in an ordinary
// field, which is nearly always the mistake that the reader is looking for.
func hideQuotes(message string, all bool) string {
	message = specDiff.ReplaceAllString(message, " "+Hidden)
	var out strings.Builder
	for at := fieldError.FindStringSubmatchIndex(message); at != nil; at = fieldError.FindStringSubmatchIndex(message) {
		path, rest := message[max(at[2], 0):max(at[3], 0)], message[at[1]:]
		end, isScalar := quoteEnd(rest)
		out.WriteString(message[:at[1]])
		if keys := pathWords.FindAllString(path, -1); all || !isScalar || end > longestQuote+2 || mayHoldSecret(keys) {
			out.WriteString(Hidden)
		} else {
			out.WriteString(rest[:end])
		}
		message = rest[end:]
	}
	return hideDumps(out.String() + message)
}

func hideDumps(message string) string {
	var out strings.Builder
	for at := dump.FindStringIndex(message); at != nil; at = dump.FindStringIndex(message) {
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

// quoteEnd returns the length of the value with which s begins, in JSON or in Go's syntax.
func quoteEnd(s string) (end int, isScalar bool) {
	if name := typeName.FindString(s); name != "" {
		return len(name) - 1 + bracketEnd(s[len(name)-1:]), false
	}
	if strings.HasPrefix(s, "[") {
		return bracketEnd(s), false
	}
	return len(scalar.FindString(s)), true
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
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}
