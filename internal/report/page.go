package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/workflows"
)

// page is a run as a person reads it. It holds plain text, which each format escapes in one place.
type page struct {
	Anchor, Title string
	State         cell
	Message, Gaps []string
	Facts         []fact
	Sections      []section
	// Parts are a fleet's clusters.
	Parts []page
}

type fact struct {
	Name string
	cell
}

type section struct {
	Title, Note string
	Head        []string
	Rows        [][]cell
	// Chart is the same as the rows, for a format that can draw.
	Chart *chart
}

type cell struct {
	Text string
	// Details are lines beneath it.
	Details []string
	Tone    tone
	// Code is an identifier, and Moment a time, which is kept on one line.
	Code, Moment bool
	// Anchor is the part that it leads to.
	Anchor string
}

type tone string

const (
	good    tone = "good"
	warn    tone = "warn"
	bad     tone = "bad"
	neutral tone = "neutral"
)

func plain(text string, details ...string) cell {
	return cell{Text: text, Details: slices.DeleteFunc(details, func(line string) bool { return line == "" })}
}

func code(text string) cell { return cell{Text: text, Code: true} }

var states = map[string]cell{
	"":                 {Text: "Open", Tone: neutral},
	"done":             {Text: "Done", Tone: good},
	"unchanged":        {Text: "Nothing to do", Tone: good},
	"current":          {Text: "Current", Tone: good},
	"upgraded":         {Text: "Upgraded", Tone: good},
	"healthy":          {Text: "Healthy", Tone: good},
	"passed":           {Text: "Passed", Tone: good},
	"needsAttention":   {Text: "Needs attention", Tone: warn},
	"awaitingApproval": {Text: "Waiting for approval", Tone: warn},
	"paused":           {Text: "Paused", Tone: warn},
	"cancelled":        {Text: "Cancelled", Tone: warn},
	"stopped":          {Text: "Stopped", Tone: warn},
	"skipped":          {Text: "Skipped", Tone: warn},
	"warning":          {Text: "Warning", Tone: warn},
	"blocked":          {Text: "Blocked", Tone: bad},
	"blocker":          {Text: "Blocker", Tone: bad},
	"could not check":  {Text: "Could not check", Tone: bad},
	"failed":           {Text: "Failed", Tone: bad},
	"badInput":         {Text: "Bad input", Tone: bad},
	"refused":          {Text: "Refused", Tone: bad},
	"locked":           {Text: "Locked out", Tone: bad},
}

func badge[S ~string](state S) cell {
	if known, ok := states[string(state)]; ok {
		return known
	}
	return cell{Text: capital(string(state)), Tone: neutral}
}

func capital(word string) string {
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
		part.Anchor, part.Title = anchorOf(i), run.Cluster.Name+" in "+run.Cluster.Region
		p.Parts = append(p.Parts, part)
	}
	return p
}

func anchorOf(i int) string { return fmt.Sprint("cluster-", i+1) }

// runPage puts first what asks for action, then what was done, then who did it.
func runPage(run *Run, now time.Time) page {
	p := page{
		Title: cmp.Or(run.Goal, strings.TrimSpace(run.Type+" "+run.Cluster.Name)),
		State: badge(cmp.Or(string(run.Outcome), string(run.Phase))), Message: lines(run.Message), Gaps: run.Gaps, Facts: factsOf(run, now),
	}
	if run.StartedAt.IsZero() && run.Phase == "" {
		p.State = badge("removed")
	}
	p.Sections = slices.DeleteFunc([]section{
		blockedSection(run), blockersSection(run), dataSection(run), leftSection(run), stagesSection(run), clustersSection(run),
		versionsSection(run), timelineSection(run, now), updatesSection(run), planSection(run), findingsSection(run),
		notCheckedSection(run), waiversSection(run), decisionsSection(run), requestsSection(run),
	}, func(s section) bool { return len(s.Rows) == 0 })
	return p
}

func factsOf(run *Run, now time.Time) []fact {
	facts := []fact{{"Cluster", plain(run.Cluster.Name)}, {"Region", plain(run.Cluster.Region)}, {"Account", plain(run.Cluster.Account)}}
	if run.Type == workflows.UpgradeFleetType {
		facts[0].Name = "Fleet"
	}
	if role := run.Cluster.AssumeRole; role != nil {
		facts = append(facts, fact{"Role", code(role.RoleARN)})
	}
	facts = append(facts, fact{"Plan hash", code(run.PlanHash)}, fact{"Started", plain(stamp(run.StartedAt))}, fact{"Ended", plain(stamp(run.ClosedAt))})
	switch {
	case !run.ClosedAt.IsZero():
		facts = append(facts, fact{"Took", plain(duration(run.ClosedAt.Sub(run.StartedAt)))})
	case !run.StartedAt.IsZero():
		facts = append(facts, fact{"Open for", plain(duration(now.Sub(run.StartedAt)))})
	}
	facts = append(facts, fact{"Type", plain(run.Type)}, fact{"Workflow ID", code(run.WorkflowID)}, fact{"Run ID", code(run.RunID)})
	return slices.DeleteFunc(facts, func(f fact) bool { return f.Text == "" })
}

func footerOf(record *Record) string {
	return fmt.Sprintf("Written by %s at %s, from Temporal namespace %s.", record.GeneratedBy, stamp(record.GeneratedAt), record.Namespace)
}

func lines(words string) []string {
	return strings.FieldsFunc(words, func(r rune) bool { return r == '\n' })
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime) + " UTC"
}

func duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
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
