package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
)

// Markdown renders a record in GitHub's dialect.
func Markdown(record *Record) ([]byte, error) { return []byte(markdownOf(record)), nil }

// Summary is the Markdown in at most limit bytes, or nothing if that is too few.
func Summary(record *Record, limit int) string {
	const cut = "\n*The rest does not fit in a job summary. `eksflow report` has it all.*\n"
	whole := markdownOf(record)
	if len(whole) <= limit {
		return whole
	}
	// Each line stands alone, so a cut between two leaves nothing open.
	end := strings.LastIndexByte(whole[:max(limit-len(cut), 0)], '\n')
	if end < 0 {
		return ""
	}
	return whole[:end+1] + cut
}

func markdownOf(record *Record) string {
	var out strings.Builder
	p := pageOf(record)
	p.markdown(&out, "#")
	for _, part := range p.Parts {
		part.markdown(&out, "##")
	}
	fmt.Fprintf(&out, "---\n\n%s\n\n%s\n", escape(identities), escape(footerOf(record)))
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
		fmt.Fprintf(out, "| %s |\n|%s\n", strings.Join(s.Head, " | "), strings.Repeat("---|", len(s.Head)))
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
	case c.Tone == bad:
		line = "**" + line + "**"
	}
	for _, detail := range c.Details {
		line += "<br>" + escape(detail)
	}
	return strings.TrimPrefix(line, "<br>")
}

var (
	// GitHub makes mathematics of the one and a link of the other.
	inlineMarks = regexp.MustCompile(`(?i)(www)(\.)|(\$)`)
	listMark    = regexp.MustCompile(`^(?:([0-9]+)([.)](?: |$))|([-+=]))`)
	// A colon means something only in a URL or an emoji's name, and the source reads better without its backslash.
	harmlessColon = regexp.MustCompile(`\\(: |:$|:[0-9]{2}\b)`)
)

// escape makes one line that renders as itself, even at the start of a paragraph.
func escape(words string) string {
	line := harmlessColon.ReplaceAllString(text.Markdown(words), "$1")
	return listMark.ReplaceAllString(inlineMarks.ReplaceAllString(line, `$1\$2$3`), `$1\$2$3`)
}
