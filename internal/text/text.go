// Package text formats strings for display, and makes untrusted ones safe to print.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Sanitize replaces control characters, which a terminal would interpret. Newlines are kept.
func Sanitize(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return r
		case r == '\t':
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return utf8.RuneError
		}
		return r
	}, s)
}

// OneLine returns s on one line, with whitespace collapsed and control characters replaced.
func OneLine(s string) string {
	return Sanitize(strings.Join(strings.Fields(s), " "))
}

// EscapeMarkdown returns s on one line, escaped so that Markdown renders it literally.
func EscapeMarkdown(s string) string {
	var out strings.Builder
	for _, r := range OneLine(s) {
		if strings.ContainsRune("\\`*_[]<>|#!&~:@", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// Truncate shortens s to at most limit bytes, ending in "...". It does not split a character.
func Truncate(s string, limit int) string {
	const more = "..."
	if len(s) <= limit {
		return s
	}
	end := max(limit-len(more), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + more
}

// JoinFirst joins the first limit items with commas and counts the rest, as in "a, b and 3 more". No items give "none".
func JoinFirst(items []string, limit int) string {
	switch {
	case len(items) == 0:
		return "none"
	case len(items) <= limit:
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Count returns a number with its noun, as in "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

var shellSafe = regexp.MustCompile(`^[A-Za-z0-9_./:@=+-]+$`)

// ShellQuote quotes s, if necessary, as one argument of a command that the user will paste into a shell.
func ShellQuote(s string) string {
	if shellSafe.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(OneLine(s), "'", `'\''`) + "'"
}
