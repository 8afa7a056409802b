package validate

import (
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkApprovalInput(ps *strict.Problems, a api.Approval) {
	optional(ps, "planHash", a.PlanHash, planHash, aPlanHash)
	checkBy(ps, a.By)
}

// MaxByLength is the longest name that the sender of an update may give.
const MaxByLength = 200

func checkBy(ps *strict.Problems, by string) {
	if len(by) > MaxByLength {
		ps.Add("by", "is longer than %d bytes; shorten it", MaxByLength)
	}
}

func checkResumeInput(ps *strict.Problems, r api.Resume) {
	checkWaivers(ps, r.Waive)
	checkBy(ps, r.By)
	if len(r.ForceNodeGroups) > maxNodeGroups {
		ps.Add("forceNodeGroups", "has %d items; give at most %d", len(r.ForceNodeGroups), maxNodeGroups)
	}
}

func checkSkipInput(ps *strict.Problems, s api.Skip) {
	if s.Cluster == "" {
		ps.Add("cluster", "is missing; give NAME, REGION/NAME or ACCOUNT/REGION/NAME")
	}
	checkBy(ps, s.By)
}
