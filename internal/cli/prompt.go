package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// lineReader is the command's only reader of the terminal. A read cannot be cancelled when its prompt is answered
// elsewhere, so the next prompt reuses that read.
type lineReader struct {
	lines   chan inputLine
	reader  *bufio.Reader
	reading bool
}

type inputLine struct {
	text string
	// err is set at the end of input.
	err error
}

func newLineReader() *lineReader {
	return &lineReader{lines: make(chan inputLine, 1), reader: bufio.NewReader(os.Stdin)}
}

// requestLine discards what was typed before the prompt, and arranges for the next line to be sent on lines.
func (k *lineReader) requestLine() {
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
		k.lines <- inputLine{strings.ToLower(strings.TrimSpace(line)), err}
	}()
}

// approvalPrompt identifies one request for approval. It is zero if the run is not waiting for approval.
type approvalPrompt struct {
	step     stepKey
	planHash string
}

func currentPrompt(s snapshot) approvalPrompt {
	if s.Phase != api.PhaseAwaitingApproval {
		return approvalPrompt{}
	}
	return approvalPrompt{approvalStep(s), s.PlanHash}
}

// approvalStep returns the step at which a run waits for approval.
func approvalStep(s snapshot) (key stepKey) {
	for _, step := range s.Steps {
		if step.State == api.StepRunning {
			key = stepKey{step.Title, step.StartedAt.UnixNano()}
		}
	}
	return key
}

// hasApproval reports whether any part of the run has been approved.
func hasApproval(s snapshot) bool {
	return slices.ContainsFunc(s.Interventions, func(in api.Intervention) bool {
		return in.Action == api.ApproveUpdate
	})
}

// promptForApproval prompts at a terminal, or keeps following if this command does not prompt. With no
// terminal it exits.
func (f *follower) promptForApproval(s snapshot) error {
	atTerminal := f.display.isTerminal && term.IsTerminal(int(os.Stdin.Fd()))
	if atTerminal && !f.prompt {
		return nil
	}
	if !atTerminal {
		return f.exitWhileWaiting(s)
	}
	f.display.clear()
	message := fmt.Sprintf("Carry out this plan on %s in %s of account %s?", s.Cluster.Name, s.Cluster.Region,
		s.Cluster.Account)
	if len(s.Stages) > 0 {
		message = fmt.Sprintf("%s\n\n%s. Continue with fleet %s?", fleetTable(s), approvalStep(s).title, s.Cluster.Name)
	}
	if hasApproval(s) {
		f.ask(s, message+" [y/n] ")
	} else {
		f.ask(s, message+" [y/N] ")
	}
	return nil
}

func (f *follower) ask(s snapshot, message string) {
	f.input.requestLine()
	f.asked = currentPrompt(s)
	_, _ = fmt.Fprint(f.stderr, text.Sanitize(message))
}

// handleAnswer approves or cancels the run, if the line answers the run's current prompt. Once part of the run is
// approved, only an explicit no cancels it.
func (f *follower) handleAnswer(ctx context.Context, line inputLine) error {
	f.input.reading = false
	if f.asked == (approvalPrompt{}) {
		return nil
	}
	s, err := f.readSnapshot(ctx, f.run)
	if err != nil {
		return failed(fmt.Errorf("did not answer the run: %w", err))
	}
	switch {
	case currentPrompt(s) != f.asked:
		return nil // The next snapshot reports that it was answered elsewhere.
	case line.text == "y", line.text == "yes":
		f.answered = f.asked
		f.asked = approvalPrompt{}
		return f.approve(ctx, f.run, s.PlanHash)
	case line.text == "n", line.text == "no", !hasApproval(s):
		f.answered = f.asked
		f.asked = approvalPrompt{}
		if err := f.client.CancelWorkflow(ctx, s.WorkflowID, s.RunID); err != nil {
			return failed(fmt.Errorf("cancel the run: %w", err))
		}
		return nil
	case line.err != nil:
		return f.exitWhileWaiting(s)
	}
	f.ask(s, "Type y to continue, or n to cancel the run. Ctrl-C leaves it waiting. [y/n] ")
	return nil
}
