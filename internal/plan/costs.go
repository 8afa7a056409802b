package plan

import (
	"strconv"

	"github.com/eksflow/eksflow/workflows/api"
)

// CostsHeading introduces a plan's CostLines.
const CostsHeading = "AWS bills these by the hour, until they are deleted:"

// CostLines returns a line for each thing that the plan adds and AWS bills by the hour.
func CostLines(p *api.Plan) (lines []string) {
	for _, cost := range p.Costs {
		line := cost.Item
		if cost.Count > 0 {
			line = strconv.Itoa(cost.Count) + " x " + line
		}
		if cost.Detail != "" {
			line += " (" + cost.Detail + ")"
		}
		lines = append(lines, line)
	}
	return lines
}
