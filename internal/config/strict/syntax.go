package strict

import (
	"fmt"
	"regexp"
	"strconv"
)

// SyntaxError is text that does not parse.
type SyntaxError struct {
	// Line counts from 1. It is zero if the parser named no line.
	Line int
	// Message gives the cause and the fix.
	Message string
}

func (e *SyntaxError) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

var (
	parserPrefix = regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: (?:line (\d+): )?`)
	lineBreak    = regexp.MustCompile(`\r\n?|\n`)
)

// pasteMistakes get into a file from an editor or a web page. The parser's message does not name them, and its line
// may be off by one.
var pasteMistakes = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(^ *|:)\x{a0}`), "replace the no-break space with a plain one"},
	{regexp.MustCompile(`(^|[,{[])\s*/[/*]`), "remove the comment, or begin it with #"},
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
}

// NewSyntaxError converts the error that a YAML parser returned for data into a line, a cause and a fix.
func NewSyntaxError(data []byte, err error) *SyntaxError {
	line := 0
	if match := parserPrefix.FindStringSubmatch(err.Error()); match != nil {
		line, _ = strconv.Atoi(match[1]) // Zero if the message has no line.
	}
	cause := "not valid YAML: " + parserPrefix.ReplaceAllString(err.Error(), "")
	lines := lineBreak.Split(string(data), line+2)
	for _, mistake := range pasteMistakes {
		// A comment above a JSON object fails only at the object's first key, so the first line counts as near.
		for _, near := range []int{line - 1, line, line + 1, 1} {
			if near >= 1 && near <= len(lines) && mistake.pattern.MatchString(lines[near-1]) {
				return &SyntaxError{Line: near, Message: cause + "; " + mistake.fix}
			}
		}
	}
	return &SyntaxError{Line: line, Message: cause + "; check the indentation and quotes near here"}
}
