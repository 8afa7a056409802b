package run

import (
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// BlockersError returns the refusal that lists a plan's blockers, and how to waive each.
func BlockersError(blockers []api.Finding) error {
	var lines strings.Builder
	for _, blocker := range blockers {
		lines.WriteString("\n- " + blocker.String())
		if blocker.Waiver != "" {
			lines.WriteString(" To skip this check: --waive " + text.ShellQuote(blocker.Waiver))
		}
	}
	return problem.New(problem.Refused, "the plan is blocked:%s", lines.String())
}

// RecordFindings merges a later plan's findings into the status, and records each waiver that is used.
func (r *Run) RecordFindings(ctx workflow.Context, findings []api.Finding) {
	const most = 400
	s := &r.Status
	for _, f := range findings {
		if i := slices.IndexFunc(s.Plan.Findings, func(known api.Finding) bool {
			return known.Check == f.Check && known.Object == f.Object
		}); i >= 0 {
			s.Plan.Findings[i] = f
		} else if len(s.Plan.Findings) < most || f.IsBlocking() {
			s.Plan.Findings = append(s.Plan.Findings, f)
		}
		if !f.Waived || slices.ContainsFunc(s.Waivers, func(w api.Waiver) bool { return w.Waiver == f.Waiver }) {
			continue
		}
		waiver := api.Waiver{Waiver: f.Waiver, Message: f.Message, Via: "request", At: workflow.Now(ctx)}
		if i := slices.IndexFunc(s.Interventions, func(in api.Intervention) bool {
			return slices.Contains(in.Waive, f.Waiver)
		}); i >= 0 {
			waiver.Via = s.Interventions[i].Via
			waiver.By = s.Interventions[i].By
			waiver.At = s.Interventions[i].At
		}
		s.Waivers = append(s.Waivers, waiver)
	}
}
