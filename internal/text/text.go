// Package text prepares words, ours and other people's, for display.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Plain replaces what a terminal would obey. Line breaks stay.
func Plain(s string) string {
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

// Line is Plain on one line.
func Line(s string) string {
	return Plain(strings.Join(strings.Fields(s), " "))
}

// Markdown makes s one line that renders as itself.
func Markdown(s string) string {
	var out strings.Builder
	for _, r := range Line(s) {
		if strings.ContainsRune("\\`*_[]<>|#!&~:@", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// Clip shortens s to at most limit bytes, between characters.
func Clip(s string, limit int) string {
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

// Some lists the first few items and counts the rest.
func Some(items []string, limit int) string {
	switch {
	case len(items) == 0:
		return "none"
	case len(items) <= limit:
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Count is "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

var shellSafe = regexp.MustCompile(`^[A-Za-z0-9_./:@=+-]+$`)

// ShellWord quotes s, if need be, for a command that a person will paste.
func ShellWord(s string) string {
	if shellSafe.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(Line(s), "'", `'\''`) + "'"
}
