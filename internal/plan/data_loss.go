package plan

import "github.com/eksflow/eksflow/workflows/api"

// CheckDataLoss names the check that reports a deletion that destroys data.
const CheckDataLoss = "data-loss"

// BlockDataLoss adds a blocker for each deletion of data. Only a waiver that names the object lifts it.
func (p *Plan) BlockDataLoss(waivers []string) {
	earlier := len(p.Findings)
	seen := map[api.ResourceRef]bool{}
	for _, action := range p.Actions {
		keep := "keep it in the file"
		if MoveRelease.Is(action) {
			keep = "give the release values that keep it"
		}
		for _, d := range action.Deletes.Objects {
			if d.Data == "" || seen[d.ResourceRef] {
				continue
			}
			seen[d.ResourceRef] = true
			how := "by"
			if d.Via != "" {
				how = "with " + d.Via + ", by"
			}
			p.Findingf(api.SeverityBlocker, CheckDataLoss, d.String(), keep+", or save what it holds and waive this",
				"%s, and it would be deleted %s the step %q", d.Data, how, action.Title)
		}
	}
	Waive(p.Findings[earlier:], waivers)
}
