package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

func (s *section) add(cells ...cell) { s.Rows = append(s.Rows, cells) }

func blockedSection(run *Run) section {
	s := section{Title: "Blocked", Columns: []string{"Step", "Cause"}}
	if run.Blocked != nil {
		s.add(textCell(run.Blocked.Step), textCell(run.Blocked.Cause))
	}
	return s
}

func leftoversSection(run *Run) section {
	s := section{Title: "What is left", Columns: []string{"Kind", "Item"}}
	add := func(kind string, tone tone, items ...string) {
		for _, item := range items {
			s.add(cell{Text: kind, Tone: tone}, textCell(item))
		}
	}
	add("Needs attention", toneWarn, run.Attention...)
	for _, op := range run.StillRunning {
		add("Running in AWS", toneWarn, op.String())
	}
	add("Skipped", toneWarn, run.Skipped...)
	add("Kept", toneNeutral, run.Kept...)
	for _, survivor := range run.Survivors {
		if survivor.Intended { // Leaked resources are listed under "Needs attention".
			add("Left on purpose", toneNeutral, survivor.String())
		}
	}
	return s
}

func stagesSection(run *Run) section {
	s := section{Title: "Stages", Columns: []string{"Stage", "State", "Clusters", "Soak until"}}
	for _, stage := range run.Stages {
		if stage == nil {
			continue
		}
		state := badge("not passed")
		if stage.Passed {
			state = badge("passed")
		} else if stage.Approved {
			state = badge("approved")
		}
		s.add(textCell(stage.Name), state, textCell(strconv.Itoa(len(stage.Clusters))),
			textCell(formatTime(stage.SoakUntil)))
	}
	return s
}

func clustersSection(run *Run) section {
	s := section{Title: "Clusters", Columns: []string{"Cluster", "Stage", "State", "From", "Plan", "Detail"}}
	parts := map[string]int{}
	for i, child := range run.Clusters {
		parts[child.WorkflowID] = i
	}
	for _, cluster := range clustersOf(run.Stages) {
		name := textCell(cluster.Name, cluster.Region, cluster.Account)
		detail := textCell(cluster.Detail)
		var from string
		if i, ok := parts[cluster.WorkflowID]; ok {
			name.Anchor = anchorOf(i)
			detail.Details = run.Clusters[i].Gaps
		}
		if cluster.From != 0 {
			from = cluster.From.String()
		}
		plan := codeCell(cluster.PlanHash)
		if cluster.Changes > 0 {
			plan.Details = []string{text.Count(cluster.Changes, "change")}
		}
		state := badge(cluster.State)
		if cluster.State == api.ClusterBlocked {
			state.Text = "Plan blocked"
		}
		if cluster.Attention {
			state.Tone = toneWarn
			state.Details = []string{"needs attention"}
		}
		s.add(name, textCell(cluster.stage), state, textCell(from), plan, detail)
	}
	return s
}

func versionsSection(run *Run) section {
	s := section{Title: "Versions", Columns: []string{"Part", "Before", "After", "In Terraform"}}
	pins := run.Versions
	if len(pins) == 0 && run.Plan != nil {
		s.Title = "Planned versions"
		s.Columns[2] = "Planned"
		pins = run.Plan.Versions
	}
	for _, pin := range pins {
		s.add(textCell(capitalize(strings.TrimSpace(string(pin.Kind)+" "+pin.Name))), codeCell(pin.Before),
			codeCell(pin.After), codeCell(pin.Attribute))
	}
	return s
}

func updatesSection(run *Run) section {
	s := section{Title: "AWS updates", Columns: []string{"Update ID", "Step", "The step's state"}}
	for _, entry := range run.Timeline {
		for _, id := range entry.UpdateIDs {
			s.add(codeCell(id), textCell(entry.Title), badge(entry.State))
		}
	}
	return s
}

func planSection(run *Run) section {
	s := section{Title: "Plan", Columns: []string{"No.", "Change", "Effect"}}
	p := run.Plan
	if p == nil {
		return s
	}
	notes := slices.Clone(p.Notes)
	for _, op := range p.Running {
		notes = append(notes, "It first waits for "+op.String()+".")
	}
	if len(p.Dropped) > 0 {
		notes = append(notes, "No longer in the file, and kept: "+strings.Join(p.Dropped, ", ")+".")
	}
	if len(p.Costs) > 0 {
		notes = append(notes, plan.CostsHeading+" "+strings.Join(plan.CostLines(p), "; ")+".")
	}
	if p.Estimate != nil {
		notes = append(append(notes, plan.EstimateLine(p.Estimate)), p.Estimate.Details...)
	}
	s.Note = strings.Join(notes, " ")
	for i, change := range p.Actions {
		what := textCell(change.Title)
		for _, field := range change.Fields {
			what.Details = append(what.Details, field.String())
		}
		if change.More > 0 {
			what.Details = append(what.Details, fmt.Sprintf("and %d more", change.More))
		}
		what.Details = append(what.Details, plan.DeleteLines(change.Deletes)...)
		var effects []string
		if change.OneWay {
			effects = append(effects, "one-way")
		}
		if change.Disruptive {
			effects = append(effects, "disruptive")
		}
		s.add(textCell(strconv.Itoa(i+1)), what, cell{Text: capitalize(strings.Join(effects, ", ")), Tone: toneWarn})
	}
	if len(p.Actions) == 0 && len(run.Stages) == 0 {
		s.add(cell{}, textCell("No changes."), cell{})
	}
	return s
}

// dataSection repeats the plan's deletions of data near the top, so that a truncated summary still has them.
func dataSection(run *Run) section {
	s := section{Title: "Data that the plan deletes", Columns: []string{"Object", "What it holds", "Change"}}
	if run.Plan == nil {
		return s
	}
	for _, action := range run.Plan.Actions {
		for _, deletion := range action.Deletes.Objects {
			if deletion.Data == "" {
				continue
			}
			change := textCell(action.Title)
			if deletion.Via != "" {
				change.Details = []string{"with " + deletion.Via}
			}
			s.add(textCell(deletion.String()), textCell(deletion.Data), change)
		}
	}
	return s
}

// blockersSection lists the findings that stop the run. findingsSection lists the rest.
func blockersSection(run *Run) section { return findingsTable(run, "Blockers", true) }

func findingsSection(run *Run) section { return findingsTable(run, "Findings", false) }

func findingsTable(run *Run, title string, blocking bool) section {
	s := section{Title: title, Columns: []string{"Severity", "Object", "Finding"}}
	if run.Plan == nil {
		return s
	}
	for _, folded := range plan.GroupFindings(run.Plan.Findings) {
		f := folded[0]
		messages := folded.Messages()
		if f.CuredBy == "" {
			messages = append(messages, "Fix: "+f.Fix)
		}
		if f.IsBlocking() == blocking {
			s.add(badge(f.Label()), textCell(folded.Subject(), f.Check), textCell(messages[0], messages[1:]...))
		}
	}
	return s
}

func notCheckedSection(run *Run) section {
	s := section{Title: "Not checked", Columns: []string{"Check", "What"}}
	if run.Plan == nil {
		return s
	}
	for _, entry := range plan.GroupedNotChecked(run.Plan) {
		s.add(textCell(entry.Check), textCell(entry.Reason))
	}
	return s
}

func waiversSection(run *Run) section {
	s := section{Title: "Waivers", Columns: []string{"When", "Waived", "Via", "By (unchecked)"}}
	for _, w := range run.Waivers {
		s.add(timeCell(w.At), cell{Text: w.Waiver, Code: true, Details: []string{w.Message}}, textCell(w.Via),
			textCell(w.By))
	}
	return s
}

func interventionsSection(run *Run) section {
	s := section{Title: "Approvals, pauses and resumes", Columns: []string{"When", "Action", "Via", "By (unchecked)"}}
	for _, in := range run.Interventions {
		action := textCell(capitalize(in.Action))
		if in.PlanHash != "" {
			action.Text += " plan " + in.PlanHash
		}
		if in.Cluster != "" {
			action.Text += " " + in.Cluster
		}
		if in.Skip {
			action.Details = append(action.Details, "skip what was blocked")
		}
		for _, group := range in.ForceNodeGroups {
			action.Details = append(action.Details, "force node group "+group)
		}
		for _, waiver := range in.Waive {
			action.Details = append(action.Details, "waive "+waiver)
		}
		s.add(timeCell(in.At), action, textCell(in.Via), textCell(in.By))
	}
	return s
}

func requestsSection(run *Run) section {
	s := section{
		Title:   "Requests in Temporal's history",
		Columns: []string{"When", "Request", "Client identity (unchecked)", "Authenticated principal"},
	}
	for _, r := range run.Requests {
		s.add(timeCell(r.At), textCell(capitalize(r.Action), r.Via), codeCell(r.Identity),
			textCell(cmp.Or(r.Principal, "none recorded")))
	}
	return s
}

func timeCell(t time.Time) cell { return cell{Text: formatTime(t), Timestamp: true} }
