package preflight

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// These keep a report far below Temporal's payload limit.
const (
	maxPerCheck = 25
	maxMessage  = 640
	maxQuote    = 300
	maxNames    = 3
)

// wholeCluster is the object of a check that could not run. No blocker uses it, or waiving a missing permission would
// waive that blocker too.
const wholeCluster = "cluster"

func newFinding(severity api.Severity, object, fix, format string, args ...any) api.Finding {
	return api.Finding{Severity: severity, Object: object, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// notChecked returns an entry for the plan's list of what was not checked. A check returns it among its findings, and
// it does not stop the run.
func notChecked(object, format string, args ...any) api.Finding {
	return newFinding(api.SeverityOutOfScope, object, "", format, args...)
}

func pendingLoginFinding() api.Finding {
	return notChecked(wholeCluster,
		"the run checks this once it has given itself access to Kubernetes, before the control plane or a node changes")
}

var (
	sentenceEnd   = regexp.MustCompile(`\. (\p{Lu})`)
	sentenceStart = regexp.MustCompile(`(^|; )(\p{Lu}\p{Ll}+|A)\b`)
)

// asClause turns sentences from AWS or Kubernetes into one short lower-case clause.
func asClause(s string) string {
	s = sentenceEnd.ReplaceAllString(text.OneLine(s), "; $1")
	s = sentenceStart.ReplaceAllStringFunc(s, strings.ToLower)
	return strings.TrimRight(text.Truncate(s, maxQuote), ". ")
}

// listNames returns "pod a" or "pods a, b, c and 2 more".
func listNames(noun string, names []string) string {
	if len(names) > 1 {
		noun += "s"
	}
	return noun + " " + text.JoinFirst(slices.Sorted(slices.Values(names)), maxNames)
}

// report merges, waives and caps the findings. It returns them in display order, followed by what was not checked.
func report(all []api.Finding, waivers []string, earlier ...plan.EarlierStep) []api.Finding {
	var findings, limits []api.Finding
	for _, f := range all {
		if f.Severity == api.SeverityOutOfScope {
			limits = append(limits, f)
		} else {
			findings = append(findings, f)
		}
	}
	findings = mergeByObject(findings)
	plan.Waive(findings, waivers)
	downgradeFixable(findings, earlier)
	slices.SortStableFunc(findings, compareForDisplay)
	return append(capPerCheck(findings), capPerCheck(mergeByObject(limits))...)
}

func severityRank(f api.Finding) int {
	return slices.Index([]api.Severity{
		api.SeverityOutOfScope, api.SeverityWarning, api.SeverityCouldNotCheck, api.SeverityBlocker,
	}, f.Severity)
}

// cureRank orders warnings: one that may yet block, then a plain one, then one that is cured.
func cureRank(f api.Finding) int {
	switch {
	case f.MayBeFixedBy != "":
		return 0
	case f.CuredBy == "":
		return 1
	}
	return 2
}

// mergeByObject sorts findings by check and object, and merges those that share both, since that pair is what a waiver
// names. The worst one decides the severity, and whether a step cures or may fix the result.
func mergeByObject(findings []api.Finding) []api.Finding {
	slices.SortStableFunc(findings, func(a, b api.Finding) int {
		return cmp.Or(cmp.Compare(a.Check, b.Check), cmp.Compare(a.Object, b.Object),
			cmp.Compare(severityRank(b), severityRank(a)), cmp.Compare(cureRank(a), cureRank(b)))
	})
	var unique []api.Finding
	for _, f := range findings {
		if n := len(unique); n == 0 || unique[n-1].Check != f.Check || unique[n-1].Object != f.Object {
			unique = append(unique, f)
		}
		kept := &unique[len(unique)-1]
		kept.Message = appendClause(kept.Message, f.Message)
		if f.CuredBy == "" || kept.CuredBy != "" {
			kept.Fix = appendClause(kept.Fix, f.Fix)
		}
		kept.Deferred = kept.Deferred && f.Deferred
	}
	return unique
}

// appendClause adds a clause unless it is already there, and clips the result.
func appendClause(clauses, another string) string {
	if !strings.Contains(clauses, another) {
		clauses += "; " + another
	}
	return text.Truncate(text.OneLine(clauses), maxMessage)
}

// compareForDisplay puts the findings that stop the run first, and then sorts by check, with the cured last.
func compareForDisplay(a, b api.Finding) int {
	passes := func(f api.Finding) int {
		if f.IsBlocking() {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(passes(a), passes(b)), cmp.Compare(a.Check, b.Check),
		cmp.Compare(cureRank(a), cureRank(b)))
}

// capPerCheck replaces each check's overflow with one summary finding. That cannot be waived, since nobody has read
// what it hides. Waived findings are all kept and do not count towards the cap, so waiving some reveals others.
func capPerCheck(sorted []api.Finding) []api.Finding {
	var shown []api.Finding
	counts := map[string]int{}
	hidden := map[string][]api.Finding{}
	for _, f := range sorted {
		switch {
		case f.Waived:
			shown = append(shown, f)
		case counts[f.Check] < maxPerCheck:
			counts[f.Check]++
			shown = append(shown, f)
		default:
			hidden[f.Check] = append(hidden[f.Check], f)
		}
	}
	for name, rest := range hidden {
		worst := slices.MaxFunc(rest, func(a, b api.Finding) int {
			return cmp.Compare(severityRank(a), severityRank(b))
		})
		summary := newFinding(worst.Severity, "other objects",
			"fix or waive those that are shown, and run again to see the rest",
			"the report leaves out %s of this check", text.Count(len(rest), "more finding"))
		summary.Check = name
		mayBeFixed := func(f api.Finding) bool { return f.MayBeFixedBy != "" }
		if i := slices.IndexFunc(rest, mayBeFixed); i >= 0 && !summary.IsBlocking() {
			summary.MayBeFixedBy = rest[i].MayBeFixedBy
		}
		if !slices.ContainsFunc(rest, func(f api.Finding) bool { return f.CuredBy == "" }) {
			summary = asCured(summary, []string{"steps of this plan"})
		}
		shown = append(shown, summary)
	}
	slices.SortStableFunc(shown, compareForDisplay)
	return shown
}
