package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

func (a *app) wantsJSON() bool { return a.output == "json" }

// rawControl matches the control characters that encoding/json does not escape, and a terminal would interpret.
var rawControl = regexp.MustCompile(`[\x7f-\x9f\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func (a *app) printJSON(value any) error {
	var data strings.Builder
	out := json.NewEncoder(&data)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	if err := out.Encode(value); err != nil {
		return failed(err)
	}
	escape := func(control string) string { return fmt.Sprintf(`\u%04x`, []rune(control)[0]) }
	if _, err := fmt.Fprint(a.stdout, rawControl.ReplaceAllStringFunc(data.String(), escape)); err != nil {
		return failed(err)
	}
	return nil
}

// planText formats a plan: blockers first, then changes, warnings and what was not checked.
func planText(p *api.Plan) string {
	lines := []string{fmt.Sprintf("Plan %s for %s", p.Hash, cmp.Or(p.Cluster.ARN, "the fleet"))}
	if blockers := p.Blockers(); len(blockers) > 0 {
		lines = append(append(lines, findingLines(blockers)...), "", "Changes:")
	}
	lines = append(lines, plan.Lines(p)...)
	if t := p.Teardown; t != nil {
		lines = append(lines,
			skippedAndKeptLines("Would skip:", t.Skipped, "Would stay:", slices.Concat(t.Kept, t.Inputs))...)
	}
	lines = append(lines, findingLines(slices.DeleteFunc(slices.Clone(p.Findings), api.Finding.IsBlocking))...)
	lines = append(lines, bulletList("Not checked:", plan.NotCheckedLines(p))...)
	return strings.Join(lines, "\n")
}

func findingLines(findings []api.Finding) (lines []string) {
	for _, folded := range plan.GroupFindings(findings) {
		f := folded[0]
		lines = append(lines, "",
			fmt.Sprintf("%s %s: %s", strings.ToUpper(f.Label()), f.Check, text.OneLine(folded.Subject())))
		for _, message := range folded.Messages() {
			lines = append(lines, "  "+text.OneLine(message))
		}
		if f.CuredBy == "" {
			lines = append(lines, "  Fix: "+text.OneLine(f.Fix))
		}
		if f.IsBlocking() && f.Waiver != "" {
			lines = append(lines, "  To skip this check: --waive "+text.ShellQuote(f.Waiver))
		}
	}
	return lines
}

// skippedAndKeptLines formats what a teardown skips and what it keeps on purpose. Leaked resources are
// listed elsewhere.
func skippedAndKeptLines(
	skippedHeading string, skipped []string, keptHeading string, survivors []api.Survivor,
) []string {
	var kept []string
	for _, survivor := range survivors {
		if survivor.Intended {
			kept = append(kept, text.OneLine(survivor.String()))
		}
	}
	return slices.Concat(bulletList(skippedHeading, skipped), bulletList(keptHeading, kept))
}

// bulletList returns a blank line, the heading and the items, or nothing if there are no items.
func bulletList(heading string, items []string) []string {
	if len(items) == 0 {
		return nil
	}
	return []string{"", heading, "  - " + strings.Join(items, "\n  - ")}
}

// printResult prints the result of a run that was followed. Errors go to stderr.
func (a *app) printResult(s snapshot) error {
	a.setSummaryRun(s)
	code := exitCodeOf(s.Outcome)
	dryRun := s.Outcome == api.OutcomePlanned || s.Outcome == api.OutcomePlanBlocked
	isError := !dryRun && code != exitOK && code != exitAttention && s.Outcome != api.OutcomeCancelled
	if isError {
		a.progress("Error: %s", s.Message)
	}
	a.printRestartAdvice(s)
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
	if s.Outcome == api.OutcomePlanned && s.HasChanges {
		a.print("To carry out exactly this plan, replace --dry-run with --plan-hash %s", s.PlanHash)
	}
	return nil
}

// printRestartAdvice prints the advice about restarts, which the run itself cannot give.
func (a *app) printRestartAdvice(s snapshot) {
	if s.lockHolderAdvice != "" {
		a.progress("%s", s.lockHolderAdvice)
	}
	if s.restarted &&
		slices.Contains([]api.Outcome{api.OutcomeRefused, api.OutcomeBadInput, api.OutcomeLocked}, s.Outcome) {
		a.progress("The request is kept. Fix the cause, and then repeat: eksflow restart %s", s.selectorFlags())
	}
}

func (a *app) printOutcome(s snapshot) {
	a.printClusters(s)
	a.print("%s", s.Message)
	for _, item := range s.Attention {
		a.print("  - %s", text.OneLine(item))
	}
	for _, item := range s.Kept {
		a.print("  Kept %s", text.OneLine(item))
	}
	for _, line := range skippedAndKeptLines("Skipped:", s.Skipped, "Left on purpose:", s.Survivors) {
		a.print("%s", line)
	}
	for _, waiver := range s.Waivers {
		a.print("  Waived %s", text.OneLine(waiver.Waiver))
	}
	a.printVersions(s)
	if s.Outcome == api.OutcomeUnchanged && len(s.Plan.Dropped)+len(s.Plan.Findings) > 0 {
		a.print("\n%s", planText(s.Plan))
	}
}

func (a *app) printVersions(s snapshot) {
	for _, line := range plan.PinLines("If Terraform or another tool owns this cluster, set these in its files now:",
		s.Versions) {
		a.print("%s", line)
	}
}

// printWaiting prints what a run is waiting for, and the commands that continue or stop it.
func (a *app) printWaiting(s snapshot) error {
	a.setSummaryRun(s)
	switch {
	case a.wantsJSON():
		return a.printJSON(s)
	case s.NeedsRestart:
		a.printNeedsRestart(s)
		return nil
	case s.Phase == api.PhaseAwaitingApproval:
		a.print("The run is waiting for approval, at: %s\n  Approve it:  eksflow approve %s --plan-hash %s",
			approvalStep(s).title, s.selectorFlags(), s.PlanHash)
	case s.Phase == api.PhasePaused:
		a.print("The run is paused.\n  Continue:    eksflow resume %s", s.selectorFlags())
	default:
		cause := "\n" + s.Blocked.Cause
		if len(s.Blocked.Findings) > 0 {
			cause = "\n" + strings.Join(findingLines(s.Blocked.Findings), "\n")
		}
		a.print("The run is blocked at: %s%s\n\n  Try again:   eksflow resume %s", text.OneLine(s.Blocked.Step), cause,
			s.selectorFlags())
		if groups := s.Blocked.ForceNodeGroups; len(groups) > 0 {
			command := "eksflow resume " + s.selectorFlags()
			for _, group := range groups {
				command += " --force-node-group " + text.ShellQuote(group)
			}
			a.print("  Force it:    %s", command)
			a.print("               This replaces the nodes even if that violates a PodDisruptionBudget.")
		}
		if s.Blocked.Skippable {
			a.print("  Skip it:     eksflow resume %s --skip", s.selectorFlags())
		}
	}
	a.print("  Stop it:     eksflow cancel %s", s.selectorFlags())
	return nil
}

func (a *app) printStatus(s snapshot) error {
	a.setSummaryRun(s)
	if a.wantsJSON() {
		return a.printJSON(s)
	}
	if s.NeedsRestart {
		a.print("Run %s needs a restart\n", s.WorkflowID)
		return a.printWaiting(s)
	}
	defer a.printRestartAdvice(s)
	a.print("%s\nRun %s is %s%s\n", cmp.Or(s.Goal, "No result"), s.WorkflowID, phaseLabel(s.Status),
		timeLeftLine(&s.Status, time.Now()))
	for _, step := range s.Steps {
		a.print("%s", stepLine(step))
		if step.State != api.StepRunning {
			continue
		}
		for _, detail := range stepDetails(step) {
			a.print("%s", detail)
		}
		if !step.Deadline.IsZero() {
			a.print("           since %s; gives up in %s", step.WaitingSince.Local().Format(time.DateTime),
				shortDuration(time.Until(step.Deadline)))
		}
	}
	a.printFleet(s)
	if s.Phase == api.PhaseAwaitingApproval || s.Outcome == api.OutcomePlanned || s.Outcome == api.OutcomePlanBlocked {
		a.print("\n%s", planText(s.Plan))
	}
	switch s.Phase {
	case api.PhaseAwaitingApproval, api.PhaseBlocked, api.PhasePaused:
		a.print("")
		return a.printWaiting(s)
	case api.PhasePlanning, api.PhaseQueued, api.PhaseRunning:
	case api.PhaseFinished:
		a.print("")
		a.printOutcome(s)
	}
	return nil
}

// timeLeftLine returns the estimate of a run that has begun its work, after a line break. It is empty if there is none.
func timeLeftLine(s *api.Status, now time.Time) string {
	left, known := estimate.Left(s, now)
	switch {
	case !known:
	case s.Phase == api.PhaseRunning && left < time.Second:
		return "\nIt is taking longer than estimated."
	case s.Phase == api.PhaseRunning:
		return fmt.Sprintf("\nAbout %s left, until %s.", plan.RoundEstimate(left),
			now.Add(left).Local().Format("2006-01-02 15:04"))
	case (s.Phase == api.PhasePaused || s.Phase == api.PhaseBlocked) && left >= time.Second:
		return fmt.Sprintf("\nAbout %s left once it is resumed.", plan.RoundEstimate(left))
	}
	return ""
}

// phaseLabel returns the run's phase for display, with its outcome or what it waits for.
func phaseLabel(s api.Status) string {
	switch {
	case s.Outcome == api.OutcomePlanBlocked:
		return "finished: " + planBlockedLabel + " (dry run)"
	case s.Outcome == api.OutcomePlanned:
		return "finished: planned (dry run)"
	case s.Phase == api.PhaseFinished:
		return "finished: " + string(s.Outcome)
	case s.Phase == api.PhaseBlocked:
		return "blocked (waiting for resume)"
	case s.PauseRequested && s.Phase != api.PhasePaused:
		return string(s.Phase) + ", and pauses at its next safe point"
	}
	return string(s.Phase)
}
