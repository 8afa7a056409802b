package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/eksflow/eksflow/workflows"
)

// chart is the timeline to scale.
type chart struct {
	// Totals share out the run's time, and are the legend too.
	Totals []bar
	Ticks  []string
	Rows   []chartRow
}

type chartRow struct {
	Title, Start, Took string
	// State is empty for a step that is simply done.
	State cell
	// Notes say in words what the bars say in colour.
	Notes, Error string
	Bars         []bar
}

type bar struct {
	Cause       Cause
	Label, Took string
	// X and Width are percentages of the run.
	X, Width string
}

type scale struct {
	start time.Time
	whole time.Duration
}

// bar keeps the shortest stretch visible, and inside the chart.
func (s scale) bar(cause Cause, label string, start time.Time, took time.Duration) bar {
	width := min(max(100*float64(took)/float64(s.whole), 0.6), 100)
	x := max(min(100*float64(start.Sub(s.start))/float64(s.whole), 100-width), 0)
	return bar{Cause: cause, Label: label, Took: duration(took), X: fmt.Sprintf("%.2f%%", x), Width: fmt.Sprintf("%.2f%%", width)}
}

func timelineSection(run *Run, now time.Time) section {
	s := section{Title: "Timeline", Head: []string{"Start (UTC)", "Step", "State", "Took", "Of which"}, Chart: &chart{}}
	end := cmp.Or(run.ClosedAt, now)
	to := scale{run.StartedAt, max(end.Sub(run.StartedAt), time.Millisecond)}
	s.Chart.Ticks = []string{"0", duration(to.whole / 2), duration(to.whole)}

	spent, at := timeSpent(run.Timeline, run.StartedAt, end), run.StartedAt
	var totals []string
	for _, c := range causes {
		if took := spent[c.Cause]; took > 0 {
			s.Chart.Totals, at = append(s.Chart.Totals, to.bar(c.Cause, c.label, at, took)), at.Add(took)
			totals = append(totals, c.label+": "+duration(took)+".")
		}
	}
	s.Note = strings.Join(totals, " ")

	layout := time.TimeOnly
	if run.StartedAt.UTC().Format(time.DateOnly) != end.UTC().Format(time.DateOnly) {
		layout = "Jan 2 15:04"
	}
	for _, entry := range run.Timeline {
		row := rowOf(entry, to)
		row.Start = entry.Start.UTC().Format(layout)
		s.Chart.Rows = append(s.Chart.Rows, row)
		s.add(plain(row.Start), plain(row.Title, row.Error), badge(entry.State), plain(row.Took), plain(row.Notes))
	}
	return s
}

func rowOf(entry Entry, to scale) chartRow {
	took := entry.End.Sub(entry.Start)
	row := chartRow{Title: entry.Title, Took: duration(took), Error: entry.Error, Bars: []bar{to.bar(work, "Work", entry.Start, took)}}
	if entry.State != workflows.StepDone {
		row.State = badge(entry.State)
	}
	if entry.Error != "" && entry.State != workflows.StepFailed {
		row.Error = "Last error: " + entry.Error
	}
	var notes []string
	spent := timeSpent([]Entry{entry}, entry.Start, entry.End)
	for _, c := range causes {
		for _, wait := range entry.Waits {
			if wait.For == c.Cause {
				row.Bars = append(row.Bars, to.bar(c.Cause, c.label, wait.Start, wait.End.Sub(wait.Start)))
			}
		}
		if c.Cause != work && spent[c.Cause] > 0 {
			notes = append(notes, c.label+" "+duration(spent[c.Cause]))
		}
	}
	if entry.WaitingFor != "" {
		notes = append(notes, "now waiting for "+entry.WaitingFor)
	}
	row.Notes = strings.Join(notes, "; ")
	return row
}
