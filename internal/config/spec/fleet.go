package spec

import (
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// MemberOptions returns the options of one member's upgrade. The fleet's add-on choices go in its Rollout.
func MemberOptions(f api.Fleet, m api.Member) api.UpgradeOptions {
	o := f.Upgrade
	o.Addons, o.NodeGroups = m.Addons, m.NodeGroups
	o.HealthChecks, o.Waive = slices.Concat(o.HealthChecks, m.HealthChecks), slices.Concat(o.Waive, m.Waive)
	return o
}
