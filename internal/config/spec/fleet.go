package spec

import (
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// MemberOptions returns the options of one member's upgrade. The fleet's add-on choices go in its Rollout.
func MemberOptions(f api.Fleet, m api.Member) api.UpgradeOptions {
	o := f.Upgrade.UpgradeOptions
	o.Addons = m.Addons
	o.NodeGroups = m.NodeGroups
	if len(m.NodePools) > 0 {
		o.NodePools = m.NodePools
	}
	o.HealthChecks = slices.Concat(o.HealthChecks, m.HealthChecks)
	o.Waive = slices.Concat(o.Waive, m.Waive)
	return o
}
