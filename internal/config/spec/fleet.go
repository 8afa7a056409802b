package spec

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// MemberOptions returns the options of one member's upgrade. The fleet's add-on choices go in its Rollout.
func MemberOptions(f api.Fleet, m api.Member) api.UpgradeOptions {
	o := f.Upgrade.UpgradeOptions
	o.MaxSurge = cmp.Or(m.MaxSurge, o.MaxSurge)
	o.Addons = m.Addons
	o.NodeGroups = m.NodeGroups
	if len(m.NodePools) > 0 {
		o.NodePools = m.NodePools
	}
	o.HealthChecks = slices.Concat(o.HealthChecks, m.HealthChecks)
	o.Waive = slices.Concat(o.Waive, m.Waive)
	return o
}

// StageFreezes returns the freezes that apply to a stage.
func StageFreezes(f api.Fleet, s api.Stage) []api.Freeze { return slices.Concat(f.Freezes, s.Freezes) }

// StagesToRun returns the fleet's stages, up to the one that the request names.
func StagesToRun(in api.FleetInput) []api.Stage {
	stages := in.Fleet.Stages
	if last := slices.IndexFunc(stages, func(s api.Stage) bool { return s.Name == in.UntilStage }); last >= 0 {
		return stages[:last+1]
	}
	return stages
}
