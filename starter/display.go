package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

// stillAlive is the longest silence in a log. Some CI systems end a job that is quiet for longer.
const stillAlive = time.Minute

// display shows steps as they happen. On a terminal, finished steps scroll away
// above a few lines that are redrawn. Elsewhere every line is written once.
type display struct {
	out   io.Writer
	live  bool
	color bool
	size  func() (width, height int)

	// drawn is how many lines the next redraw replaces.
	drawn int
	shown map[stepKey]shownStep
}

type stepKey struct {
	title   string
	started int64
}

type shownStep struct {
	workflows.Step
	at time.Time
}

func newDisplay(out io.Writer) *display {
	d := &display{out: out, shown: map[stepKey]shownStep{}}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.live, d.color = true, os.Getenv("NO_COLOR") == ""
		d.size = func() (int, int) {
			if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 10 && height > 3 {
				return width, height
			}
			return 80, 24
		}
	}
	return d
}

// notice writes lines that stay.
func (d *display) notice(message string) {
	d.clear()
	d.write(text.Plain(message))
}

func (d *display) clear() {
	if d.drawn > 0 {
		_, _ = fmt.Fprintf(d.out, "\x1b[%dF\x1b[J", d.drawn)
		d.drawn = 0
	}
}

func (d *display) write(line string) { _, _ = fmt.Fprintln(d.out, line) }

func (d *display) show(steps []*workflows.Step) {
	d.clear()
	for _, step := range steps {
		key := stepKey{step.Title, step.StartedAt.UnixNano()}
		before := d.shown[key]
		switch {
		case step.State == workflows.StepPending, !before.EndedAt.IsZero():
			continue
		case step.State == workflows.StepRunning:
			if d.live || !d.logRunning(step, before) {
				continue
			}
		case d.live:
			d.write(d.paint(step.State, stepLine(step)))
		default:
			d.log(string(step.State), fmt.Sprintf("%s (%s)", step.Title, elapsed(step)))
		}
		d.shown[key] = shownStep{*step, time.Now()}
	}
	if d.live {
		d.draw(steps)
	}
}

func (d *display) log(word, line string) {
	d.write(fmt.Sprintf("%s %-7s %s", time.Now().Format(time.TimeOnly), word, text.Line(line)))
}

// logRunning reports whether it had anything new to say.
func (d *display) logRunning(step *workflows.Step, before shownStep) bool {
	said := false
	if before.State == "" {
		d.log("start", step.Title)
		said = true
	}
	if step.LastError != before.LastError {
		d.log("retry", step.Title+": "+step.LastError)
		said = true
	}
	switch quiet := !said && time.Since(before.at) > stillAlive; {
	case step.WaitingFor != "" && (quiet || step.WaitingFor != before.WaitingFor):
		d.log("wait", fmt.Sprintf("for %s (%s)", step.WaitingFor, elapsed(step)))
	case quiet:
		d.log("wait", fmt.Sprintf("%s (%s)", step.Title, elapsed(step)))
	default:
		return said
	}
	return true
}

// draw never lets a line wrap or scroll off, since clear could not then find it.
func (d *display) draw(steps []*workflows.Step) {
	width, height := d.size()
	add := func(state workflows.StepState, line string) {
		if d.drawn < height-2 {
			d.write(d.paint(state, text.Clip(line, width-1)))
			d.drawn++
		}
	}
	var pending []*workflows.Step
	for _, step := range steps {
		switch step.State {
		case workflows.StepPending:
			pending = append(pending, step)
		case workflows.StepRunning:
			add(step.State, stepLine(step))
			for _, detail := range stepDetails(step) {
				add(workflows.StepPending, detail)
			}
		}
	}
	if len(pending) > 0 {
		add(workflows.StepPending, fmt.Sprintf("  %s to go; next: %s", text.Count(len(pending), "step"), text.Line(pending[0].Title)))
	}
}

var (
	marks  = map[workflows.StepState]string{"pending": "·", "running": "▶", "done": "✓", "failed": "✗", "stopped": "■"}
	colors = map[workflows.StepState]string{"pending": "2", "running": "1", "done": "32", "failed": "31", "stopped": "33"}
)

func (d *display) paint(state workflows.StepState, line string) string {
	if !d.color {
		return line
	}
	return "\x1b[" + colors[state] + "m" + line + "\x1b[0m"
}

func stepLine(step *workflows.Step) string {
	return fmt.Sprintf("%s %7s  %s", marks[step.State], elapsed(step), text.Line(step.Title))
}

func stepDetails(step *workflows.Step) []string {
	const indent = "           "
	var details []string
	if step.WaitingFor != "" {
		details = append(details, indent+"waiting for "+text.Line(step.WaitingFor))
	}
	if step.LastError != "" {
		details = append(details, indent+"last error: "+text.Line(step.LastError))
	}
	return details
}

func elapsed(step *workflows.Step) string {
	end := step.EndedAt
	switch {
	case step.StartedAt.IsZero():
		return ""
	case end.IsZero():
		end = time.Now()
	}
	return shortDuration(end.Sub(step.StartedAt))
}

func shortDuration(d time.Duration) string {
	if d >= time.Hour {
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return max(d, 0).Round(time.Second).String()
}
