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
)

func (s *section) add(cells ...cell) { s.Rows = append(s.Rows, cells) }

func blockedSection(run *Run) section {
	s := section{Title: "Blocked", Head: []string{"Step", "Cause"}}
	if run.Blocked != nil {
		s.add(plain(run.Blocked.Step), plain(run.Blocked.Cause))
	}
	return s
}

func leftSection(run *Run) section {
	s := section{Title: "What is left", Head: []string{"Kind", "Item"}}
	add := func(kind string, tone tone, items ...string) {
		for _, item := range items {
			s.add(cell{Text: kind, Tone: tone}, plain(item))
		}
	}
	add("Needs attention", warn, run.Attention...)
	for _, op := range run.StillRunning {
		add("Running in AWS", warn, op.String())
	}
	add("Skipped", warn, run.Skipped...)
	add("Kept", neutral, run.Kept...)
	for _, survivor := range run.Survivors {
		if survivor.Intended { // Leaks are among what needs attention.
			add("Left on purpose", neutral, survivor.String())
		}
	}
	return s
}

func stagesSection(run *Run) section {
	s := section{Title: "Stages", Head: []string{"Stage", "State", "Clusters", "Soak until"}}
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
		s.add(plain(stage.Name), state, plain(strconv.Itoa(len(stage.Clusters))), plain(stamp(stage.SoakUntil)))
	}
	return s
}

func clustersSection(run *Run) section {
	s := section{Title: "Clusters", Head: []string{"Cluster", "Stage", "State", "From", "Plan", "Detail"}}
	parts := map[string]int{}
	for i, child := range run.Clusters {
		parts[child.WorkflowID] = i
	}
	for _, cluster := range clustersOf(run.Stages) {
		name, from, detail := plain(cluster.Name, cluster.Region, cluster.Account), "", plain(cluster.Detail)
		if i, ok := parts[cluster.WorkflowID]; ok {
			name.Anchor, detail.Details = anchorOf(i), run.Clusters[i].Gaps
		}
		if cluster.From != 0 {
			from = cluster.From.String()
		}
		plan := code(cluster.PlanHash)
		if cluster.Changes > 0 {
			plan.Details = []string{text.Count(cluster.Changes, "change")}
		}
		state := badge(cluster.State)
		if cluster.Attention {
			state.Tone, state.Details = warn, []string{"needs attention"}
		}
		s.add(name, plain(cluster.stage), state, plain(from), plan, detail)
	}
	return s
}

func versionsSection(run *Run) section {
	s, pins := section{Title: "Versions", Head: []string{"Part", "Before", "After", "In Terraform"}}, run.Versions
	if len(pins) == 0 && run.Plan != nil {
		s.Title, s.Head[2], pins = "Planned versions", "Planned", run.Plan.Versions
	}
	for _, pin := range pins {
		s.add(plain(capital(strings.TrimSpace(string(pin.Part)+" "+pin.Name))), code(pin.Before), code(pin.After), code(pin.Attribute))
	}
	return s
}

func updatesSection(run *Run) section {
	s := section{Title: "AWS updates", Head: []string{"Update ID", "Step", "The step's state"}}
	for _, entry := range run.Timeline {
		for _, id := range entry.UpdateIDs {
			s.add(code(id), plain(entry.Title), badge(entry.State))
		}
	}
	return s
}

func planSection(run *Run) section {
	s, p := section{Title: "Plan", Head: []string{"No.", "Change", "Effect"}}, run.Plan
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
	s.Note = strings.Join(notes, " ")
	for i, change := range p.Actions {
		what := plain(change.Title)
		for _, field := range change.Fields {
			what.Details = append(what.Details, field.String())
		}
		if change.More > 0 {
			what.Details = append(what.Details, fmt.Sprintf("and %d more", change.More))
		}
		what.Details = append(what.Details, change.Deletes.Lines()...)
		var effects []string
		if change.OneWay {
			effects = append(effects, "one-way")
		}
		if change.Disruptive {
			effects = append(effects, "disruptive")
		}
		s.add(plain(strconv.Itoa(i+1)), what, cell{Text: capital(strings.Join(effects, ", ")), Tone: warn})
	}
	if len(p.Actions) == 0 && len(run.Stages) == 0 {
		s.add(cell{}, plain("No changes."), cell{})
	}
	return s
}

// dataSection repeats the plan's deletions of data near the top, where a summary that is cut short still has them.
func dataSection(run *Run) section {
	s := section{Title: "Data that the plan deletes", Head: []string{"Object", "What it holds", "Change"}}
	if run.Plan == nil {
		return s
	}
	for _, action := range run.Plan.Actions {
		for _, deletion := range action.Deletes.Objects {
			if deletion.Data == "" {
				continue
			}
			change := plain(action.Title)
			if deletion.Via != "" {
				change.Details = []string{"with " + deletion.Via}
			}
			s.add(plain(deletion.String()), plain(deletion.Data), change)
		}
	}
	return s
}

// blockersSection has the findings that stop the run, and findingsSection the rest.
func blockersSection(run *Run) section { return findingsWhere(run, "Blockers", true) }

func findingsSection(run *Run) section { return findingsWhere(run, "Findings", false) }

func findingsWhere(run *Run, title string, stop bool) section {
	s := section{Title: title, Head: []string{"Severity", "Object", "Finding"}}
	if run.Plan == nil {
		return s
	}
	for _, folded := range plan.Fold(run.Plan.Findings) {
		if f, messages := folded[0], folded.Messages(); f.Stops() == stop {
			s.add(badge(f.Label()), plain(folded.Subject(), f.Check), plain(messages[0], append(messages[1:], "Fix: "+f.Fix)...))
		}
	}
	return s
}

func notCheckedSection(run *Run) section {
	s := section{Title: "Not checked", Head: []string{"Check", "What"}}
	if run.Plan == nil {
		return s
	}
	for _, entry := range run.Plan.FoldedNotChecked() {
		s.add(plain(entry.Check), plain(entry.Reason))
	}
	return s
}

func waiversSection(run *Run) section {
	s := section{Title: "Waivers", Head: []string{"When", "Waived", "Via", "By (unchecked)"}}
	for _, w := range run.Waivers {
		s.add(moment(w.At), cell{Text: w.Waiver, Code: true, Details: []string{w.Message}}, plain(w.Via), plain(w.By))
	}
	return s
}

func decisionsSection(run *Run) section {
	s := section{Title: "Approvals, pauses and resumes", Head: []string{"When", "Action", "Via", "By (unchecked)"}}
	for _, in := range run.Interventions {
		action := plain(capital(in.Action))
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
		s.add(moment(in.At), action, plain(in.Via), plain(in.By))
	}
	return s
}

func requestsSection(run *Run) section {
	s := section{Title: "Requests in Temporal's history", Head: []string{"When", "Request", "Client identity (unchecked)", "Authenticated principal"}}
	for _, r := range run.Requests {
		s.add(moment(r.At), plain(capital(r.Action), r.Via), code(r.Identity), plain(cmp.Or(r.Principal, "none recorded")))
	}
	return s
}

func moment(t time.Time) cell { return cell{Text: stamp(t), Moment: true} }
