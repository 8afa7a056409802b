package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

func (a *app) wantsJSON() bool { return a.output == "json" }

func (a *app) printJSON(value any) error {
	out := json.NewEncoder(a.stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	if err := out.Encode(value); err != nil {
		return failed(err)
	}
	return nil
}

// planText begins with what stops the run, and ends with what was not checked.
func planText(p *workflows.Plan) string {
	lines := []string{fmt.Sprintf("Plan %s for %s", p.Hash, cmp.Or(p.Cluster.ARN, "the fleet"))}
	if blockers := p.Blockers(); len(blockers) > 0 {
		lines = append(append(lines, findingsText(blockers)...), "", "Changes:")
	}
	lines = append(lines, p.Lines()...)
	if t := p.Teardown; t != nil {
		lines = append(lines, leftText("Would skip:", t.Skipped, "Would stay:", slices.Concat(t.Staying, t.Inputs))...)
	}
	lines = append(lines, findingsText(slices.DeleteFunc(slices.Clone(p.Findings), workflows.Finding.Stops))...)
	if notChecked := p.NotCheckedLines(); len(notChecked) > 0 {
		lines = append(lines, "", "Not checked:", "  - "+strings.Join(notChecked, "\n  - "))
	}
	return strings.Join(lines, "\n")
}

func findingsText(findings []workflows.Finding) (lines []string) {
	for _, folded := range plan.Fold(findings) {
		f := folded[0]
		lines = append(lines, "", fmt.Sprintf("%s %s: %s", strings.ToUpper(f.Label()), f.Check, text.Line(folded.Subject())))
		for _, message := range folded.Messages() {
			lines = append(lines, "  "+text.Line(message))
		}
		lines = append(lines, "  Fix: "+text.Line(f.Fix))
		if f.Stops() && f.Waiver != "" {
			lines = append(lines, "  To go past it: --waive "+text.ShellWord(f.Waiver))
		}
	}
	return lines
}

// leftText lists what a teardown does not do. Leaks are listed elsewhere.
func leftText(skipping string, skipped []string, staying string, survivors []workflows.Survivor) (lines []string) {
	if len(skipped) > 0 {
		lines = append(lines, "", skipping, "  - "+strings.Join(skipped, "\n  - "))
	}
	heading := []string{"", staying}
	for _, survivor := range survivors {
		if survivor.Intended {
			lines, heading = append(append(lines, heading...), "  - "+text.Line(survivor.String())), nil
		}
	}
	return lines
}

// printResult ends a run that was followed. What went wrong goes to stderr.
func (a *app) printResult(s snapshot) error {
	a.summarize(s)
	code := exitCodeOf(s.Outcome)
	dryRun := s.Outcome == workflows.Planned || s.Outcome == workflows.PlanBlocked
	isError := !dryRun && code != exitOK && code != exitAttention && s.Outcome != workflows.Cancelled
	if isError {
		a.say("Error: %s", s.Message)
	}
	a.advise(s)
	switch {
	case a.wantsJSON():
		return a.printJSON(s)
	case isError:
		a.printFleet(s)
		a.printVersions(s)
		return nil
	case dryRun:
		a.print("%s\n", planText(s.Plan))
	}
	a.printFleet(s)
	a.printOutcome(s)
	if s.Outcome == workflows.Planned && s.HasChanges {
		a.print("To carry out exactly this plan, replace --dry-run with --plan-hash %s", s.PlanHash)
	}
	return nil
}

// advise adds what a run cannot know to say about going on.
func (a *app) advise(s snapshot) {
	if s.holderAdvice != "" {
		a.say("%s", s.holderAdvice)
	}
	if s.restarted && slices.Contains([]workflows.Outcome{workflows.Refused, workflows.BadInput, workflows.Locked}, s.Outcome) {
		a.say("The request is kept. When that is dealt with, repeat: eksflow restart %s", s.flag())
	}
}

func (a *app) printOutcome(s snapshot) {
	a.print("%s", s.Message)
	for _, item := range s.Attention {
		a.print("  - %s", text.Line(item))
	}
	for _, item := range s.Kept {
		a.print("  Kept %s", text.Line(item))
	}
	for _, line := range leftText("Skipped:", s.Skipped, "Left on purpose:", s.Survivors) {
		a.print("%s", line)
	}
	for _, waiver := range s.Waivers {
		a.print("  Waived %s", text.Line(waiver.Waiver))
	}
	a.printVersions(s)
	if s.Outcome == workflows.Unchanged && len(s.Plan.Dropped)+len(s.Plan.Findings) > 0 {
		a.print("\n%s", planText(s.Plan))
	}
}

func (a *app) printVersions(s snapshot) {
	for _, line := range plan.PinLines("If Terraform or another tool owns this cluster, set these in its files now:", s.Versions) {
		a.print("%s", line)
	}
}

// printWaiting ends a command whose run needs a person who cannot be asked here.
func (a *app) printWaiting(s snapshot) error {
	a.summarize(s)
	switch {
	case a.wantsJSON():
		return a.printJSON(s)
	case s.NeedsRestart:
		a.printStranded(s)
		return nil
	case s.Phase == workflows.AwaitingApproval:
		a.print("The run is waiting for approval, at: %s\n  Approve it:  eksflow approve %s --plan-hash %s", asking(s).title, s.flag(), s.PlanHash)
	case s.Phase == workflows.Paused:
		a.print("The run is paused.\n  Go on:       eksflow resume %s", s.flag())
	default:
		cause := "\n" + s.Blocked.Cause
		if len(s.Blocked.Findings) > 0 {
			cause = "\n" + strings.Join(findingsText(s.Blocked.Findings), "\n")
		}
		a.print("The run is blocked at: %s%s\n\n  Try again:   eksflow resume %s", text.Line(s.Blocked.Step), cause, s.flag())
		if s.Blocked.Skippable {
			a.print("  Go past it:  eksflow resume %s --skip", s.flag())
		}
	}
	a.print("  Stop it:     eksflow cancel %s", s.flag())
	return nil
}

func (a *app) printStatus(s snapshot) error {
	a.summarize(s)
	if a.wantsJSON() {
		return a.printJSON(s)
	}
	if s.NeedsRestart {
		a.print("Run %s needs a restart\n", s.WorkflowID)
		return a.printWaiting(s)
	}
	defer a.advise(s)
	state := string(s.Phase)
	if s.Phase == workflows.Finished {
		state += ": " + string(s.Outcome)
	} else if s.PauseRequested && s.Phase != workflows.Paused {
		state += ", and pauses at its next safe point"
	}
	a.print("%s\nRun %s is %s\n", cmp.Or(s.Goal, "No result"), s.WorkflowID, state)
	for _, step := range s.Steps {
		a.print("%s", stepLine(step))
		if step.State != workflows.StepRunning {
			continue
		}
		for _, detail := range stepDetails(step) {
			a.print("%s", detail)
		}
		if !step.Deadline.IsZero() {
			a.print("           since %s; gives up in %s", step.WaitingSince.Local().Format(time.DateTime), shortDuration(time.Until(step.Deadline)))
		}
	}
	a.printFleet(s)
	if s.Phase == workflows.AwaitingApproval || s.Outcome == workflows.Planned || s.Outcome == workflows.PlanBlocked {
		a.print("\n%s", planText(s.Plan))
	}
	switch s.Phase {
	case workflows.AwaitingApproval, workflows.Blocked, workflows.Paused:
		a.print("")
		return a.printWaiting(s)
	case workflows.Finished:
		a.print("")
		a.printOutcome(s)
	}
	return nil
}
