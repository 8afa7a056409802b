package plan

import "slices"

// NotChecked is something that a plan does not vouch for: a check that could not run or is still to come,
// or something that no check looks at.
type NotChecked struct {
	Check  string `json:"check"`
	Object string `json:"object"`
	Reason string `json:"reason"`
}

// AddFindings adds a preflight's findings, and what it left out. One waiver names a check and an object,
// so where the plan has such a finding already, the graver one stays.
func (p *Plan) AddFindings(findings []Finding) {
	for _, f := range findings {
		i := slices.IndexFunc(p.Findings, func(known Finding) bool { return known.Check == f.Check && known.Object == f.Object })
		switch {
		case f.Severity == Limit:
			p.addNotChecked(f)
		case i < 0:
			p.Findings = append(p.Findings, f)
		case f.rank() < p.Findings[i].rank():
			p.Findings[i] = f
		}
	}
	p.listUnchecked()
}

// rank is 0 for what stops the run, and higher for what matters less.
func (f Finding) rank() int {
	switch {
	case f.Stops():
		return 0
	case f.MayBeCuredBy != "":
		return 1
	case f.Waived:
		return 2
	}
	return 3
}

// listUnchecked lists the checks that could not be made, whether they stop the run, are waived or are deferred.
func (p *Plan) listUnchecked() {
	for _, f := range p.Findings {
		if f.Severity == Unchecked {
			p.addNotChecked(f)
		}
	}
}

func (p *Plan) addNotChecked(f Finding) {
	if entry := (NotChecked{Check: f.Check, Object: f.Object, Reason: f.Message}); !slices.Contains(p.NotChecked, entry) {
		p.NotChecked = append(p.NotChecked, entry)
	}
}
