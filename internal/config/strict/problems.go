package strict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/text"
)

// maxProblems keeps the report on a very wrong document readable, and small enough for a Temporal payload.
const maxProblems = 50

// Problem is one mistake in a document.
type Problem struct {
	File string
	Line int
	// Path is the field, such as nodeGroups[0].name.
	Path    string
	Message string
}

func (p Problem) String() string {
	var parts []string
	switch {
	case p.File != "" && p.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", p.File, p.Line))
	case p.File != "":
		parts = append(parts, p.File)
	}
	if p.Path != "" {
		parts = append(parts, text.Truncate(p.Path, 200))
	}
	return text.OneLine(strings.Join(append(parts, text.Truncate(redact.URLs(p.Message), 1000)), ": "))
}

// Problems is every mistake in a document, so that one edit can fix them all.
type Problems []Problem

// Add records a problem at a field, unless that field already has one: a value that could not be decoded should not
// also be reported as missing.
func (ps *Problems) Add(path, format string, args ...any) {
	if len(*ps) > maxProblems {
		return
	}
	for _, p := range *ps {
		if p.Path == path {
			return
		}
	}
	*ps = append(*ps, Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

// In sets the file and line of each problem that has no file yet, and sorts the problems by those. The line is that of
// the problem's field, or of its nearest parent in lines.
func (ps Problems) In(file string, lines Lines) Problems {
	for i, p := range ps {
		for path := p.Path; p.Line == 0 && path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
			p.Line = lines[path]
		}
		if p.File == "" {
			ps[i].File = file
			ps[i].Line = p.Line
		}
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return ps
}

// Err returns the problems as an error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

func (ps Problems) Error() string {
	var lines []string
	for i, p := range ps {
		if i == maxProblems {
			lines = append(lines, "and more; fix these first")
			break
		}
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n")
}
