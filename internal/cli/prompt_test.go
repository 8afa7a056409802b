package cli

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyYesApprovesAndOnlyNoCancelsARunUnderWay(t *testing.T) {
	for name, test := range map[string]struct {
		answer                                   string
		underWay, planChanged, approves, cancels bool
	}{
		"yes":                     {answer: "y", approves: true},
		"enter at the first":      {answer: "", cancels: true},
		"enter at a later stage":  {answer: "", underWay: true},
		"no at a later stage":     {answer: "n", underWay: true, cancels: true},
		"yes to an outdated plan": {answer: "y", planChanged: true},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f fixture) {
				run := f.openRun("upgrade", api.PhaseAwaitingApproval)
				if test.underWay {
					run.status.Interventions = []api.Intervention{{Action: api.ApproveUpdate}}
				}
				a := newApp(io.Discard, io.Discard)
				a.client = f.fakeTemporal
				a.temporal.DataConverter = dataConverter
				input := newLineReader()
				input.reader = bufio.NewReader(strings.NewReader(""))
				prompter := &follower{
					app: a, run: run.runRef, input: input, asked: currentPrompt(snapshot{Status: run.status}),
				}
				if test.planChanged {
					run.status.PlanHash = "0123456789abcdef"
				}

				require.NoError(t, prompter.handleAnswer(t.Context(), inputLine{text: test.answer}))

				require.Equal(t, test.approves, len(run.updates) == 1)
				require.Equal(t, test.cancels, run.status.Outcome == api.OutcomeCancelled)
			})
		})
	}
}
