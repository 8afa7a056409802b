package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/workflows/api"
)

// page is the layout of a run's report. It holds plain text, which each format escapes in one place.
type page struct {
	Anchor, Title string
	State         cell
	Message, Gaps []string
	Facts         []fact
	Sections      []section
	// Parts are the pages of a fleet's clusters.
	Parts []page
}

type fact struct {
	Name string
	cell
}

type section struct {
	Title, Note string
	Columns     []string
	Rows        [][]cell
	// Chart shows the same data as the rows, for a format that can draw.
	Chart *chart
}

type cell struct {
	Text string
	// Details are extra lines under the text.
	Details []string
	Tone    tone
	// Code marks an identifier. Timestamp marks a time, which is kept on one line.
	Code, Timestamp bool
	// Anchor is the ID of the part that the cell links to.
	Anchor string
}

type tone string

const (
	toneGood    tone = "good"
	toneWarn    tone = "warn"
	toneBad     tone = "bad"
	toneNeutral tone = "neutral"
)

func textCell(text string, details ...string) cell {
	return cell{Text: text, Details: slices.DeleteFunc(details, func(line string) bool { return line == "" })}
}

func codeCell(text string) cell { return cell{Text: text, Code: true} }

var badges = map[string]cell{
	"":                 {Text: "Open", Tone: toneNeutral},
	"done":             {Text: "Done", Tone: toneGood},
	"unchanged":        {Text: "Nothing to do", Tone: toneGood},
	"current":          {Text: "Current", Tone: toneGood},
	"upgraded":         {Text: "Upgraded", Tone: toneGood},
	"healthy":          {Text: "Healthy", Tone: toneGood},
	"passed":           {Text: "Passed", Tone: toneGood},
	"cured":            {Text: "Cured", Tone: toneGood},
	"needsAttention":   {Text: "Needs attention", Tone: toneWarn},
	"awaitingApproval": {Text: "Waiting for approval", Tone: toneWarn},
	"paused":           {Text: "Paused", Tone: toneWarn},
	"cancelled":        {Text: "Cancelled", Tone: toneWarn},
	"stopped":          {Text: "Stopped", Tone: toneWarn},
	"skipped":          {Text: "Skipped", Tone: toneWarn},
	"warning":          {Text: "Warning", Tone: toneWarn},
	"blocked":          {Text: "Blocked", Tone: toneBad},
	"blocker":          {Text: "Blocker", Tone: toneBad},
	"could not check":  {Text: "Could not check", Tone: toneBad},
	"failed":           {Text: "Failed", Tone: toneBad},
	"badInput":         {Text: "Bad input", Tone: toneBad},
	"refused":          {Text: "Refused", Tone: toneBad},
	"locked":           {Text: "Locked out", Tone: toneBad},
}

func badge[S ~string](state S) cell {
	if known, ok := badges[string(state)]; ok {
		return known
	}
	return cell{Text: capitalize(string(state)), Tone: toneNeutral}
}

// runBadge returns the badge for a run's outcome or, if it is open, its phase.
func runBadge(run *Run) cell {
	switch {
	case run.StartedAt.IsZero() && run.Phase == "":
		return badge("removed")
	case run.Outcome == api.OutcomePlanBlocked: // Its value is also the phase of an open run.
		return cell{Text: "Plan blocked (dry run)", Tone: toneBad}
	case run.Outcome == api.OutcomePlanned:
		return cell{Text: "Planned (dry run)", Tone: toneNeutral}
	}
	return badge(cmp.Or(string(run.Outcome), string(run.Phase)))
}

func capitalize(word string) string {
	if word != "" && word[0] >= 'a' && word[0] <= 'z' {
		return strings.ToUpper(word[:1]) + word[1:]
	}
	return word
}

func pageOf(record *Record) page {
	p := runPage(&record.Run, record.GeneratedAt)
	for i := range record.Clusters {
		run := &record.Clusters[i]
		part := runPage(run, record.GeneratedAt)
		part.Anchor = anchorOf(i)
		part.Title = run.Cluster.Name + " in " + run.Cluster.Region
		p.Parts = append(p.Parts, part)
	}
	return p
}

func anchorOf(i int) string { return fmt.Sprint("cluster-", i+1) }

// runPage lays out one run: first what needs action, then what was done, then who did it.
func runPage(run *Run, now time.Time) page {
	p := page{
		Title: cmp.Or(run.Goal, strings.TrimSpace(run.Type+" "+run.Cluster.Name)),
		State: runBadge(run), Message: splitLines(run.Message), Gaps: run.Gaps, Facts: factsOf(run, now),
	}
	p.Sections = slices.DeleteFunc([]section{
		blockedSection(run), blockersSection(run), dataSection(run), leftoversSection(run), stagesSection(run),
		clustersSection(run),
		versionsSection(run), timelineSection(run, now), updatesSection(run), planSection(run), findingsSection(run),
		notCheckedSection(run), waiversSection(run), interventionsSection(run), requestsSection(run),
	}, func(s section) bool { return len(s.Rows) == 0 })
	return p
}

func factsOf(run *Run, now time.Time) []fact {
	facts := []fact{
		{"Cluster", textCell(run.Cluster.Name)}, {"Region", textCell(run.Cluster.Region)},
		{"Account", textCell(run.Cluster.Account)},
	}
	if run.Type == api.UpgradeFleetType {
		facts[0].Name = "Fleet"
	}
	if role := run.Cluster.AssumeRole; role != nil {
		facts = append(facts, fact{"Role", codeCell(role.RoleARN)})
	}
	facts = append(facts, fact{"Plan hash", codeCell(run.PlanHash)},
		fact{"Started", textCell(formatTime(run.StartedAt))}, fact{"Ended", textCell(formatTime(run.ClosedAt))})
	switch {
	case !run.ClosedAt.IsZero():
		facts = append(facts, fact{"Took", textCell(formatDuration(run.ClosedAt.Sub(run.StartedAt)))})
	case !run.StartedAt.IsZero():
		facts = append(facts, fact{"Open for", textCell(formatDuration(now.Sub(run.StartedAt)))})
	}
	facts = append(facts, fact{"Type", textCell(run.Type)}, fact{"Workflow ID", codeCell(run.WorkflowID)},
		fact{"Run ID", codeCell(run.RunID)})
	return slices.DeleteFunc(facts, func(f fact) bool { return f.Text == "" })
}

func footerOf(record *Record) string {
	return fmt.Sprintf("Written by %s at %s, from Temporal namespace %s.", record.GeneratedBy,
		formatTime(record.GeneratedAt), record.Namespace)
}

func splitLines(message string) []string {
	return strings.FieldsFunc(message, func(r rune) bool { return r == '\n' })
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime) + " UTC"
}

func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm %02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 2*day:
		return fmt.Sprintf("%dh %02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
}
