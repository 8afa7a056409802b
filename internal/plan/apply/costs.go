package apply

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// addCost adds to the plan's costs, in one entry for each item and detail.
func (a *planner) addCost(item string, count int, detail string) {
	if i := slices.IndexFunc(a.Costs, func(c api.HourlyCost) bool {
		return c.Item == item && c.Detail == detail
	}); i >= 0 {
		a.Costs[i].Count += count
		return
	}
	a.Costs = append(a.Costs, api.HourlyCost{Item: item, Count: count, Detail: detail})
}

const publicAddress = "public IPv4 address"

// planComputeCosts adds the control plane and the compute that the plan creates. A replacement adds nothing for long.
func (a *planner) planComputeCosts(changes plan.ComputeChanges) {
	if !a.live.Exists {
		cost := api.HourlyCost{Item: "EKS control plane", Count: 1}
		if slices.Contains(a.live.Extended, a.target) {
			cost.Detail = "at the higher rate of extended support"
		}
		a.Costs = slices.Insert(a.Costs, 0, cost)
	}
	for _, group := range changes.Created {
		size := int(*plan.ScalingWithDefaults(group.ScalingConfig).DesiredSize)
		if group.Replaces != "" || size == 0 {
			continue
		}
		instanceTypes := cmp.Or(strings.Join(group.InstanceTypes, " or "), "EKS's default type")
		if len(group.InstanceTypes) == 0 && group.LaunchTemplate != (api.LaunchTemplate{}) {
			instanceTypes = "the launch template's type"
		}
		a.addCost("EC2 instance", size, instanceTypes+", with a disk, in node group "+group.Name)
		if a.hasSubnetOf(api.PublicSubnets, group.Subnets) {
			a.addCost(publicAddress, size, "for nodes in public subnets")
		}
	}
	if len(changes.CreatedProfiles) > 0 && len(a.live.FargateProfiles) == 0 {
		a.addCost("Fargate pod", 0, "each one that a profile selects")
	}
	if ptr.Deref(a.Spec.ComputeConfig.Enabled, false) && !ptr.Deref(a.live.Cluster.Spec.ComputeConfig.Enabled, false) {
		a.addCost("EC2 instance", 0, "each one that Auto Mode launches, with Auto Mode's fee")
	}
}
