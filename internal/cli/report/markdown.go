package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
)

// Markdown renders a record as GitHub Flavored Markdown.
func Markdown(record *Record) ([]byte, error) { return []byte(markdownOf(record)), nil }

// Summary returns the Markdown, truncated to limit bytes. It returns "" if not even one line fits.
func Summary(record *Record, limit int) string {
	const truncationNote = "\n*The rest does not fit in a job summary. `eksflow report` has it all.*\n"
	full := markdownOf(record)
	if len(full) <= limit {
		return full
	}
	// No construct spans lines, so it is safe to truncate at any line break.
	end := strings.LastIndexByte(full[:max(limit-len(truncationNote), 0)], '\n')
	if end < 0 {
		return ""
	}
	return full[:end+1] + truncationNote
}

func markdownOf(record *Record) string {
	var out strings.Builder
	p := pageOf(record)
	p.markdown(&out, "#")
	for _, part := range p.Parts {
		part.markdown(&out, "##")
	}
	fmt.Fprintf(&out, "---\n\n%s\n\n%s\n", escape(identitiesNote), escape(footerOf(record)))
	return out.String()
}

func (p page) markdown(out *strings.Builder, heading string) {
	fmt.Fprintf(out, "%s %s\n\n**%s**\n\n", heading, escape(p.Title), escape(p.State.Text))
	for _, line := range p.Message {
		fmt.Fprintf(out, "%s\n\n", escape(line))
	}
	for _, gap := range p.Gaps {
		fmt.Fprintf(out, "> %s\n\n", escape(gap))
	}
	for _, f := range p.Facts {
		fmt.Fprintf(out, "- **%s:** %s\n", f.Name, f.markdown())
	}
	out.WriteString("\n")
	for _, s := range p.Sections {
		fmt.Fprintf(out, "%s# %s\n\n", heading, s.Title)
		if s.Note != "" {
			fmt.Fprintf(out, "%s\n\n", escape(s.Note))
		}
		fmt.Fprintf(out, "| %s |\n|%s\n", strings.Join(s.Columns, " | "), strings.Repeat("---|", len(s.Columns)))
		for _, row := range s.Rows {
			for _, c := range row {
				fmt.Fprintf(out, "| %s ", c.markdown())
			}
			out.WriteString("|\n")
		}
		out.WriteString("\n")
	}
}

var codeSafe = regexp.MustCompile(`^[\w./:@=+-]+$`)

func (c cell) markdown() string {
	line := escape(c.Text)
	switch {
	case line == "":
	case c.Code && codeSafe.MatchString(c.Text):
		line = "`" + c.Text + "`"
	case c.Tone == toneBad:
		line = "**" + line + "**"
	}
	for _, detail := range c.Details {
		line += "<br>" + escape(detail)
	}
	return strings.TrimPrefix(line, "<br>")
}

var (
	// GitHub renders "www." as a link and "$" as mathematics.
	inlineMarks = regexp.MustCompile(`(?i)(www)(\.)|(\$)`)
	listMark    = regexp.MustCompile(`^(?:([0-9]+)([.)](?: |$))|([-+=]))`)
	// A colon is special only in a URL or an emoji's name, and the source is easier to read without its backslash.
	harmlessColon = regexp.MustCompile(`\\(: |:$|:[0-9]{2}\b)`)
)

// escape returns one line of Markdown that renders as the given text, even at the start of a paragraph.
func escape(raw string) string {
	line := harmlessColon.ReplaceAllString(text.EscapeMarkdown(raw), "$1")
	return listMark.ReplaceAllString(inlineMarks.ReplaceAllString(line, `$1\$2$3`), `$1\$2$3`)
}
