package strict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/text"
)

// maxShown keeps the report on a hopeless document readable and within a payload.
const maxShown = 50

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
		parts = append(parts, text.Clip(p.Path, 200))
	}
	return text.Line(strings.Join(append(parts, text.Clip(redact.URLs(p.Message), 1000)), ": "))
}

// Problems are reported together, so that one edit can mend them all.
type Problems []Problem

// Add records a mistake at a field, unless that field already has one: a value
// that could not be read need not also be reported as missing.
func (ps *Problems) Add(path, format string, args ...any) {
	if len(*ps) > maxShown {
		return
	}
	for _, p := range *ps {
		if p.Path == path {
			return
		}
	}
	*ps = append(*ps, Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

// In places each problem in a file, at its field or at the nearest one above it, in line order.
func (ps Problems) In(file string, lines Lines) Problems {
	for i, p := range ps {
		for path := p.Path; p.Line == 0 && path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
			p.Line = lines[path]
		}
		if p.File == "" {
			ps[i].File, ps[i].Line = file, p.Line
		}
	}
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return ps
}

// Err is nil if there are no problems.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

func (ps Problems) Error() string {
	var lines []string
	for i, p := range ps {
		if i == maxShown {
			lines = append(lines, "and more; mend these first")
			break
		}
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n")
}

// Suggest ends an error about an unknown word with the nearest known one, or with all of them.
func Suggest(word string, known []string) string {
	best, nearest := "", min(len(word)/3+1, 3)+1
	for _, candidate := range known {
		if d := distance(strings.ToLower(text.Clip(word, 100)), strings.ToLower(candidate)); d < nearest {
			best, nearest = candidate, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the choices are: " + text.Some(known, 30)
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
