package eksctl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// sections are the parts of the report, most serious first.
var sections = []struct {
	kind    Kind
	heading string
}{
	{NotEquivalent, "NOT EQUIVALENT. Without these fields the cluster is less secure than the eksctl file asks, or " +
		"of another kind. The new file is invalid until you resolve them and delete its " + config.NotEquivalentField +
		" list:"},
	{LeftOut, "Left out:"},
	{Changed, "Changed:"},
}

// Report returns the lines that tell the user what the file is for, and what needs attention.
func (r Result) Report() []string {
	lines := []string{
		"Converted from an eksctl file, for a new cluster.",
		"For a cluster that eksctl has already created, use: eksflow import NAME",
	}
	addSection := func(heading string, items []string) {
		if len(items) > 0 {
			lines = append(append(lines, "", heading), items...)
		}
	}
	for _, section := range sections {
		var items []string
		for _, note := range r.Notes {
			if note.Kind == section.kind {
				items = append(items, fmt.Sprintf("  line %d: %s: %s", note.Line, note.Path, note.Message))
			}
		}
		addSection(section.heading, items)
	}
	var items []string
	for _, problem := range r.Problems {
		items = append(items, "  "+problem)
	}
	addSection("The new file does not pass eksflow validate until you correct these fields in it:", items)
	return lines
}

// render writes the cluster file below its report, and validates it.
func render(cluster api.Cluster, notes []Note) (Result, error) {
	body, err := config.Marshal(cluster)
	if err != nil {
		return Result{}, fmt.Errorf("write the file: %w", err)
	}
	var paths []string
	for _, note := range notes {
		if note.Kind == NotEquivalent {
			paths = append(paths, note.Path)
		}
	}
	var marker []byte
	if len(paths) > 0 {
		marker, err = yaml.Marshal(map[string][]string{config.NotEquivalentField: slices.Compact(paths)})
		if err != nil {
			return Result{}, fmt.Errorf("write the file: %w", err)
		}
	}

	result := Result{Notes: notes}
	// The comments count towards the limit on a file's size.
	result.Problems = validationProblems(result.comments() + string(body))
	result.Valid = len(paths)+len(result.Problems) == 0
	result.File = result.comments() + string(marker) + string(body)
	return result, nil
}

func (r Result) comments() string {
	var out strings.Builder
	for _, line := range r.Report() {
		out.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	return out.String()
}

// validationProblems returns what eksflow validate finds in a file. It gives no lines, since the report moves them.
func validationProblems(content string) []string {
	file, err := config.NewFile("the new file", []byte(content))
	if err == nil {
		_, err = file.Cluster(config.Options{})
	}
	if err == nil {
		return nil
	}
	problems, ok := errors.AsType[strict.Problems](err)
	if !ok {
		return []string{commentText(err.Error())}
	}
	var messages []string
	for _, problem := range problems {
		problem.File = ""
		messages = append(messages, commentText(problem.String()))
	}
	return messages
}

// commentText returns s with nothing that could end a YAML comment, or that a YAML parser refuses.
func commentText(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return utf8.RuneError
	}, text.OneLine(s))
}
