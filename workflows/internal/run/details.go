package run

import (
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Temporal allows 400 and 20,000 bytes, as encoded.
const (
	maxSummary = 150
	maxDetails = 12_000
)

const maxFindingsShown = 10

// shortSummary shortens a title for the Web UI's timeline, which shows it as plain text.
func shortSummary(title string) string { return text.Truncate(text.OneLine(title), maxSummary) }

// answerStatus answers the status query.
func (r *Run) answerStatus(ctx workflow.Context) api.Status {
	status := r.Status
	status.ExpectedEnd = estimate.ExpectedEnd(&status, workflow.Now(ctx))
	return status
}

// ShowDetails updates the run's current details in the Web UI.
func (r *Run) ShowDetails(ctx workflow.Context) {
	workflow.SetCurrentDetails(ctx,
		text.Truncate(statusMarkdown(&r.Status, workflow.GetInfo(ctx).WorkflowExecution.ID), maxDetails))
}

func statusMarkdown(s *api.Status, workflowID string) string {
	lines := []string{"### " + text.EscapeMarkdown(s.Goal), ""}
	paragraph := func(words string) { lines = append(lines, words, "") }
	for _, line := range strings.Split(s.Message, "\n") {
		if line != "" {
			paragraph("**" + text.EscapeMarkdown(line) + "**")
		}
	}
	if s.Phase == api.PhaseAwaitingApproval {
		paragraph("**Waiting for approval.** To go ahead, choose More Actions and send the `approve` update, or run:")
		paragraph("    eksflow approve --workflow-id " + text.ShellQuote(workflowID))
	}
	if s.Phase == api.PhaseBlocked {
		paragraph("**Blocked at: " + text.EscapeMarkdown(s.Blocked.Step) + ".** " +
			text.EscapeMarkdown(s.Blocked.Cause))
	}
	if s.Phase == api.PhaseBlocked || s.Phase == api.PhasePaused {
		paragraph("**Waiting for resume.** To continue, choose More Actions and send the `resume` update, or run:")
		paragraph("    eksflow resume --workflow-id " + text.ShellQuote(workflowID))
	}
	for _, item := range s.Attention {
		paragraph("**Needs attention:** " + text.EscapeMarkdown(item))
	}
	for _, survivor := range s.Survivors {
		if survivor.Intended && s.Phase == api.PhaseFinished {
			paragraph("Left on purpose: " + text.EscapeMarkdown(survivor.String()))
		}
	}
	if s.Plan != nil {
		// Findings are capped so that the steps still fit.
		folded := plan.GroupFindings(s.Plan.Findings)
		for _, findings := range folded[:min(len(folded), maxFindingsShown)] {
			paragraph(findingMarkdown(findings))
		}
		if more := len(folded) - maxFindingsShown; more > 0 {
			paragraph("And " + text.Count(more, "more finding") + ", which `eksflow status` shows.")
		}
	}
	if s.Phase == api.PhaseAwaitingApproval || s.Outcome == api.OutcomePlanned || s.Outcome == api.OutcomePlanBlocked {
		paragraph("Plan `" + s.PlanHash + "`:")
		// As a code block, which needs no escaping and which the Web UI does not reflow.
		changes := strings.Join(lines, "\n") + "\n    " + strings.Join(plan.Lines(s.Plan), "\n    ")
		end := text.Truncate(notCheckedMarkdown(s.Plan), maxDetails/4)
		return text.Truncate(changes, maxDetails-len(end)) + end
	}
	for _, stage := range s.Stages {
		paragraph("Stage " + text.EscapeMarkdown(stage.Name) + ": " + stage.Summary())
	}
	for _, step := range s.Steps {
		lines = append(lines, "1. "+stepMarkdown(step))
	}
	return strings.Join(lines, "\n")
}

func findingMarkdown(folded plan.FindingGroup) string {
	f := folded[0]
	f.Object = folded.Subject()
	f.Message = text.Truncate(strings.Join(folded.Messages(), ". "), maxDetails/maxFindingsShown)
	f.Message = strings.TrimSuffix(f.Message, ".")
	return "**" + f.Label() + ":** " + text.EscapeMarkdown(f.String())
}

func notCheckedMarkdown(p *api.Plan) (list string) {
	for _, line := range plan.NotCheckedLines(p) {
		list += "\n- " + text.EscapeMarkdown(line)
	}
	if list == "" {
		return ""
	}
	return "\n\nNot checked:\n" + list
}

func stepMarkdown(s *api.Step) string {
	title := text.EscapeMarkdown(s.Title)
	switch s.State {
	case api.StepPending:
		return "To do: " + title
	case api.StepDone:
		if protocol.IsResumeWait(s.Title) {
			return "↻ " + title + ": resumed"
		}
		return fmt.Sprintf("✓ %s (%s)", title, s.EndedAt.Sub(s.StartedAt).Round(time.Second))
	case api.StepRunning:
		line := "**Now: " + title + "**"
		if s.WaitingFor != "" {
			line += fmt.Sprintf(", waiting since %s UTC for %s", s.WaitingSince.UTC().Format(time.TimeOnly),
				text.EscapeMarkdown(s.WaitingFor))
		}
		if s.LastError != "" {
			line += ". Last error: " + text.EscapeMarkdown(s.LastError)
		}
		return line
	default:
		return fmt.Sprintf("**✗ %s: %s**", title, s.State)
	}
}
