package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// keepAliveInterval is the longest time for which a log stays silent. Some CI systems kill a job that
// is quiet for longer.
const keepAliveInterval = time.Minute

// display prints steps as they happen. On a terminal, finished steps scroll up above a few lines that are redrawn.
// Elsewhere it writes a log, one line for each event.
type display struct {
	out        io.Writer
	isTerminal bool
	color      bool
	size       func() (width, height int)

	// drawnLines is the number of lines that the next redraw replaces.
	drawnLines int
	shown      map[stepKey]shownStep
}

type stepKey struct {
	title   string
	started int64
}

type shownStep struct {
	api.Step
	at time.Time
}

func newDisplay(out io.Writer) *display {
	d := &display{out: out, shown: map[stepKey]shownStep{}}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.isTerminal = true
		d.color = os.Getenv("NO_COLOR") == ""
		d.size = func() (int, int) {
			if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 10 && height > 3 {
				return width, height
			}
			return 80, 24
		}
	}
	return d
}

// notice prints a message above the lines that are redrawn.
func (d *display) notice(message string) {
	d.clear()
	d.write(text.Sanitize(message))
}

func (d *display) clear() {
	if d.drawnLines > 0 {
		_, _ = fmt.Fprintf(d.out, "\x1b[%dF\x1b[J", d.drawnLines)
		d.drawnLines = 0
	}
}

func (d *display) write(line string) { _, _ = fmt.Fprintln(d.out, line) }

func (d *display) show(steps []*api.Step) {
	d.clear()
	for _, step := range steps {
		key := stepKey{step.Title, step.StartedAt.UnixNano()}
		before := d.shown[key]
		switch {
		case step.State == api.StepPending, !before.EndedAt.IsZero():
			continue
		case step.State == api.StepRunning:
			if d.isTerminal || !d.logRunning(step, before) {
				continue
			}
		case d.isTerminal:
			d.write(d.colorize(displayState(step), stepLine(step)))
		default:
			d.log(step.EndedAt, string(displayState(step)), fmt.Sprintf("%s (%s)", step.Title, elapsed(step)))
		}
		d.shown[key] = shownStep{*step, time.Now()}
	}
	if d.isTerminal {
		d.draw(steps)
	}
}

func (d *display) log(at time.Time, event, message string) { d.write(logLine(at, event, message)) }

// logLine formats an event with the time at which it happened. The time is blank if it is unknown, and has the date if
// that is not today.
func logLine(at time.Time, event, message string) string {
	var timestamp string
	switch at := at.Local(); {
	case at.IsZero():
	case at.Format(time.DateOnly) == time.Now().Format(time.DateOnly):
		timestamp = at.Format(time.TimeOnly)
	default:
		timestamp = at.Format(time.DateTime)
	}
	return fmt.Sprintf("%-8s %-7s %s", timestamp, event, text.OneLine(message))
}

// logRunning logs what is new about a running step, and reports whether it logged anything.
func (d *display) logRunning(step *api.Step, before shownStep) bool {
	logged := false
	if before.State == "" {
		d.log(step.StartedAt, "start", step.Title)
		logged = true
	}
	if step.LastError != before.LastError {
		d.log(time.Now(), "retry", step.Title+": "+step.LastError)
		logged = true
	}
	switch quiet := !logged && time.Since(before.at) > keepAliveInterval; {
	case step.WaitingFor != "" && (quiet || step.WaitingFor != before.WaitingFor):
		d.log(time.Now(), "wait", fmt.Sprintf("for %s (%s)", step.WaitingFor, elapsed(step)))
	case quiet:
		d.log(time.Now(), "wait", fmt.Sprintf("%s (%s)", step.Title, elapsed(step)))
	default:
		return logged
	}
	return true
}

// draw prints the running steps and the next one. No line may wrap or scroll off, since clear could not erase it.
func (d *display) draw(steps []*api.Step) {
	width, height := d.size()
	add := func(state api.StepState, line string) {
		if d.drawnLines < height-2 {
			d.write(d.colorize(state, text.Truncate(line, width-1)))
			d.drawnLines++
		}
	}
	var pending []*api.Step
	for _, step := range steps {
		switch step.State {
		case api.StepDone, api.StepFailed, api.StepStopped:
		case api.StepPending:
			pending = append(pending, step)
		case api.StepRunning:
			add(step.State, stepLine(step))
			for _, detail := range stepDetails(step) {
				add(api.StepPending, detail)
			}
		}
	}
	if len(pending) > 0 {
		add(api.StepPending,
			fmt.Sprintf("  %s remaining; next: %s", text.Count(len(pending), "step"), text.OneLine(pending[0].Title)))
	}
}

// stepResumed replaces "done" for a step in which the run was blocked or paused, which is no success.
const stepResumed api.StepState = "resumed"

func displayState(step *api.Step) api.StepState {
	if step.State == api.StepDone && protocol.IsResumeWait(step.Title) {
		return stepResumed
	}
	return step.State
}

var (
	stepSymbols = map[api.StepState]string{
		"pending": "·", "running": "▶", "done": "✓", "failed": "✗", "stopped": "■", stepResumed: "↻",
	}
	stepColors = map[api.StepState]string{
		"pending": "2", "running": "1", "done": "32", "failed": "31", "stopped": "33", stepResumed: "33",
	}
)

func (d *display) colorize(state api.StepState, line string) string {
	if !d.color {
		return line
	}
	return "\x1b[" + stepColors[state] + "m" + line + "\x1b[0m"
}

func stepLine(step *api.Step) string {
	return fmt.Sprintf("%s %7s  %s", stepSymbols[displayState(step)], elapsed(step), text.OneLine(step.Title))
}

func stepDetails(step *api.Step) []string {
	const indent = "           "
	var details []string
	if step.WaitingFor != "" {
		details = append(details, indent+"waiting for "+text.OneLine(step.WaitingFor))
	}
	if step.LastError != "" {
		details = append(details, indent+"last error: "+text.OneLine(step.LastError))
	}
	return details
}

func elapsed(step *api.Step) string {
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
