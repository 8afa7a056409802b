package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

// keyboard is the command's one reader of the terminal. A read cannot be taken back when
// its question is answered elsewhere, so the next question takes that read over.
type keyboard struct {
	lines   chan typedLine
	reader  *bufio.Reader
	reading bool
}

type typedLine struct {
	text string
	// err is set when the terminal has no more to give.
	err error
}

func newKeyboard() *keyboard {
	return &keyboard{lines: make(chan typedLine, 1), reader: bufio.NewReader(os.Stdin)}
}

// listen drops whatever has been typed, since that was no answer to the coming question, and has one line sent.
func (k *keyboard) listen() {
	discardTypeahead(os.Stdin)
	select {
	case <-k.lines:
		k.reading = false
	default:
	}
	if k.reading {
		return
	}
	k.reading = true
	go func() {
		line, err := k.reader.ReadString('\n')
		k.lines <- typedLine{strings.ToLower(strings.TrimSpace(line)), err}
	}()
}

// question is one request for approval. It is zero if a run has none.
type question struct {
	step     stepKey
	planHash string
}

func questionOf(s snapshot) question {
	if s.Phase != workflows.AwaitingApproval {
		return question{}
	}
	return question{asking(s), s.PlanHash}
}

// asking is the step at which a run waits for approval.
func asking(s snapshot) (key stepKey) {
	for _, step := range s.Steps {
		if step.State == workflows.StepRunning {
			key = stepKey{step.Title, step.StartedAt.UnixNano()}
		}
	}
	return key
}

// isUnderWay is true once anything of the run has been approved.
func isUnderWay(s snapshot) bool {
	return slices.ContainsFunc(s.Interventions, func(in workflows.Intervention) bool { return in.Action == workflows.ApproveName })
}

func (f *follower) needApproval(s snapshot) error {
	atTerminal := f.display.live && term.IsTerminal(int(os.Stdin.Fd()))
	if atTerminal && !f.prompt {
		return nil
	}
	if !atTerminal {
		return f.leaveWaiting(s)
	}
	f.display.clear()
	words := fmt.Sprintf("Carry out this plan on %s in %s of account %s?", s.Cluster.Name, s.Cluster.Region, s.Cluster.Account)
	if len(s.Stages) > 0 {
		words = fmt.Sprintf("%s\n\n%s. Go on with fleet %s?", fleetTable(s), asking(s).title, s.Cluster.Name)
	}
	if isUnderWay(s) {
		f.ask(s, words+" [y/n] ")
	} else {
		f.ask(s, words+" [y/N] ")
	}
	return nil
}

func (f *follower) ask(s snapshot, words string) {
	f.keyboard.listen()
	f.asked = questionOf(s)
	_, _ = fmt.Fprint(f.stderr, text.Plain(words))
}

// typed acts on a line, if it answers the question that the run has now. Only a no cancels a run that is under way.
func (f *follower) typed(ctx context.Context, line typedLine) error {
	f.keyboard.reading = false
	if f.asked == (question{}) {
		return nil
	}
	s, err := f.snapshot(ctx, f.run)
	if err != nil {
		return failed(fmt.Errorf("did not answer the run: %w", err))
	}
	switch {
	case questionOf(s) != f.asked:
		return nil // The next observation says so.
	case line.text == "y", line.text == "yes":
		f.asked, f.answered = question{}, f.asked
		return f.approve(ctx, f.run, s.PlanHash)
	case line.text == "n", line.text == "no", !isUnderWay(s):
		f.asked, f.answered = question{}, f.asked
		if err := f.client.CancelWorkflow(ctx, s.WorkflowID, s.RunID); err != nil {
			return failed(fmt.Errorf("cancel the run: %w", err))
		}
		return nil
	case line.err != nil:
		return f.leaveWaiting(s)
	}
	f.ask(s, "Type y to go on, or n to cancel the run. Ctrl-C leaves it waiting. [y/n] ")
	return nil
}
