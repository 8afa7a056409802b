package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// chart is the timeline drawn to scale.
type chart struct {
	// Totals divide the run's time by category. They are also the legend.
	Totals []bar
	Ticks  []string
	Rows   []chartRow
}

type chartRow struct {
	Title, Start, Took string
	// State is empty for a step that succeeded.
	State cell
	// Notes repeat in text what the bars show in colour.
	Notes, Error string
	Bars         []bar
}

type bar struct {
	Category    Category
	Label, Took string
	// X and Width are percentages of the run's duration.
	X, Width string
}

type scale struct {
	start time.Time
	total time.Duration
}

// bar returns the bar for a period. It has a minimum width, so that it is visible, and stays inside the chart.
func (s scale) bar(category Category, label string, start time.Time, took time.Duration) bar {
	width := min(max(100*float64(took)/float64(s.total), 0.6), 100)
	x := max(min(100*float64(start.Sub(s.start))/float64(s.total), 100-width), 0)
	return bar{
		Category: category, Label: label, Took: formatDuration(took), X: fmt.Sprintf("%.2f%%", x),
		Width: fmt.Sprintf("%.2f%%", width),
	}
}

func timelineSection(run *Run, now time.Time) section {
	s := section{
		Title: "Timeline", Columns: []string{"Start (UTC)", "Step", "State", "Took", "Of which"}, Chart: &chart{},
	}
	end := cmp.Or(run.ClosedAt, now)
	axis := scale{run.StartedAt, max(end.Sub(run.StartedAt), time.Millisecond)}
	s.Chart.Ticks = []string{"0", formatDuration(axis.total / 2), formatDuration(axis.total)}

	spent := timeByCategory(run.Timeline, run.StartedAt, end)
	at := run.StartedAt
	var totals []string
	for _, c := range categories {
		if took := spent[c.Category]; took > 0 {
			s.Chart.Totals = append(s.Chart.Totals, axis.bar(c.Category, c.label, at, took))
			at = at.Add(took)
			totals = append(totals, c.label+": "+formatDuration(took)+".")
		}
	}
	s.Note = strings.Join(totals, " ")

	layout := time.TimeOnly
	if run.StartedAt.UTC().Format(time.DateOnly) != end.UTC().Format(time.DateOnly) {
		layout = "Jan 2 15:04"
	}
	for _, entry := range run.Timeline {
		row := rowOf(entry, axis)
		row.Start = entry.Start.UTC().Format(layout)
		s.Chart.Rows = append(s.Chart.Rows, row)
		s.add(textCell(row.Start), textCell(row.Title, row.Error), entryBadge(entry), textCell(row.Took),
			textCell(row.Notes))
	}
	return s
}

func rowOf(entry Entry, axis scale) chartRow {
	took := entry.End.Sub(entry.Start)
	row := chartRow{
		Title: entry.Title, Took: formatDuration(took), Error: entry.Error,
		Bars: []bar{axis.bar(categoryWork, "Work", entry.Start, took)},
	}
	if entry.State != api.StepDone || protocol.IsResumeWait(entry.Title) {
		row.State = entryBadge(entry)
	}
	if entry.Error != "" && entry.State != api.StepFailed {
		row.Error = "Last error: " + entry.Error
	}
	var notes []string
	spent := timeByCategory([]Entry{entry}, entry.Start, entry.End)
	for _, c := range categories {
		for _, wait := range entry.Waits {
			if wait.For == c.Category {
				row.Bars = append(row.Bars, axis.bar(c.Category, c.label, wait.Start, wait.End.Sub(wait.Start)))
			}
		}
		if c.Category != categoryWork && spent[c.Category] > 0 {
			notes = append(notes, c.label+" "+formatDuration(spent[c.Category]))
		}
	}
	if entry.WaitingFor != "" {
		notes = append(notes, "now waiting for "+entry.WaitingFor)
	}
	row.Notes = strings.Join(notes, "; ")
	return row
}

// entryBadge returns the badge for a step's state. A step in which the run was blocked or paused is not
// shown as a success.
func entryBadge(entry Entry) cell {
	if entry.State == api.StepDone && protocol.IsResumeWait(entry.Title) {
		return cell{Text: "Resumed", Tone: toneWarn}
	}
	return badge(entry.State)
}
