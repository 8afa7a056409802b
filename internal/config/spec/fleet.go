package spec

import (
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// MemberOptions returns the options of one member's upgrade. The fleet's add-on choices go in its Rollout.
func MemberOptions(f api.Fleet, m api.Member) api.UpgradeOptions {
	o := f.Upgrade
	o.Addons = m.Addons
	o.NodeGroups = m.NodeGroups
	o.HealthChecks = slices.Concat(o.HealthChecks, m.HealthChecks)
	o.Waive = slices.Concat(o.Waive, m.Waive)
	return o
}
