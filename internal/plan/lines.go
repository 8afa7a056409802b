package plan

import (
	"fmt"
	"time"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Lines formats the plan's changes for a terminal or the Web UI.
func Lines(p *api.Plan) (lines []string) {
	for _, op := range p.Running {
		lines = append(lines, "  First waits for "+text.OneLine(op.String()))
	}
	if !p.HasChanges() {
		lines = append(lines, "  No changes.")
	}
	for i, change := range p.Actions {
		lines = append(lines, fmt.Sprintf("  %2d. %s", i+1, text.OneLine(change.String())))
		for _, f := range change.Fields {
			lines = append(lines, "        "+text.OneLine(f.String()))
		}
		if change.More > 0 {
			lines = append(lines, fmt.Sprintf("        and %d more", change.More))
		}
		for _, line := range DeleteLines(change.Deletes) {
			lines = append(lines, "        "+text.OneLine(line))
		}
	}
	if len(p.Dropped) > 0 {
		lines = append(lines, "", "No longer in the file, and kept unless you give --prune:")
	}
	for _, dropped := range p.Dropped {
		lines = append(lines, "  - "+text.OneLine(dropped))
	}
	if len(p.Notes) > 0 {
		lines = append(lines, "")
	}
	for _, note := range p.Notes {
		lines = append(lines, text.OneLine(note))
	}
	if len(p.Costs) > 0 {
		lines = append(lines, "", CostsHeading)
	}
	for _, cost := range CostLines(p) {
		lines = append(lines, "  - "+text.OneLine(cost))
	}
	if p.Estimate != nil {
		lines = append(lines, "", EstimateLine(p.Estimate))
		for _, detail := range p.Estimate.Details {
			lines = append(lines, "  "+text.OneLine(detail))
		}
	}
	return append(lines,
		PinLines("If Terraform or another tool owns this cluster, set these in its files afterwards:", p.Versions)...)
}

// EstimateLine returns the sentence that gives an estimate's total.
func EstimateLine(e *api.Estimate) string {
	total := "about " + RoundEstimate(time.Duration(e.Total)).String()
	if time.Duration(e.Total) == api.MaxDuration {
		total = "30 days or more"
	}
	return "Estimated time: " + total + ", not counting any wait for approval or a window."
}

// RoundEstimate returns a duration for display, without the digits that an estimate cannot back.
func RoundEstimate(d time.Duration) api.Duration {
	switch {
	case d >= 2*time.Hour:
		return api.Duration(d.Round(5 * time.Minute))
	case d >= 5*time.Minute:
		return api.Duration(d.Round(time.Minute))
	}
	return api.Duration(d.Round(time.Second))
}

// PinLines formats versions under a heading. It returns nothing if there are none.
func PinLines(heading string, pins []api.VersionPin) (lines []string) {
	if len(pins) > 0 {
		lines = append(lines, "", heading)
	}
	for _, pin := range pins {
		lines = append(lines, "  "+text.OneLine(pin.String()))
	}
	return lines
}

// DeleteLines returns a line for each deletion and each rule.
func DeleteLines(d api.Deletes) (lines []string) {
	for _, deletion := range d.Objects {
		line := "- delete " + deletion.String()
		if deletion.Via != "" {
			line += ", with " + deletion.Via
		}
		if deletion.Data != "" {
			line += " [data: " + deletion.Data + "]"
		}
		lines = append(lines, line)
	}
	if len(d.More) > 0 {
		lines = append(lines, fmt.Sprintf("- delete %d more, none of which holds data", len(d.More)))
	}
	for _, rule := range d.Rules {
		if what := guard.DescribeRule(rule); what != "" {
			lines = append(lines, "- delete "+what)
		}
	}
	return lines
}
