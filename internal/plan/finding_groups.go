package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// FindingGroup is one finding, or several warnings of one check that have the same fix.
type FindingGroup []api.Finding

// GroupFindings returns findings in display order: those that stop the run first, and repeated warnings as one group.
func GroupFindings(findings []api.Finding) (folded []FindingGroup) {
	for _, f := range slices.SortedStableFunc(slices.Values(findings), func(a, b api.Finding) int {
		return cmp.Compare(findingRank(a), findingRank(b))
	}) {
		i := slices.IndexFunc(folded, func(known FindingGroup) bool { return canGroup(known[0], f) })
		if i < 0 {
			folded = append(folded, FindingGroup{f})
		} else {
			folded[i] = append(folded[i], f)
		}
	}
	return folded
}

// canGroup reports whether two findings are shown as one. Waivable findings never are, since the operator must read
// each.
func canGroup(f api.Finding, other api.Finding) bool {
	plain := func(f api.Finding) bool {
		return f.Severity == api.SeverityWarning && f.MayBeFixedBy == "" && f.CuredBy == ""
	}
	return plain(f) && plain(other) && f.Check == other.Check && f.Fix == other.Fix
}

// Subject returns the object, or the number of objects.
func (fs FindingGroup) Subject() string {
	if len(fs) == 1 {
		return fs[0].Object
	}
	return text.Count(len(fs), "object")
}

// Messages returns each distinct message once. In a group of several findings, the message follows its objects.
func (fs FindingGroup) Messages() []string {
	if f := fs[0]; f.CuredBy != "" {
		return []string{f.Message, "Cured by: " + f.CuredBy}
	}
	if f := fs[0]; f.MayBeFixedBy != "" {
		return []string{
			f.Message,
			"The step \"" + f.MayBeFixedBy + "\" may fix this. The run checks again after it, and stops if not.",
		}
	}
	if len(fs) == 1 {
		return []string{fs[0].Message}
	}
	var messages []string
	objects := map[string][]string{}
	for _, f := range fs {
		if objects[f.Message] == nil {
			messages = append(messages, f.Message)
		}
		objects[f.Message] = append(objects[f.Message], f.Object)
	}
	for i, message := range messages {
		messages[i] = text.JoinFirst(objects[message], len(fs)) + ": " + message
	}
	return messages
}
