package observe

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadCompute adds to state what an upgrade needs to know about nodes beyond their versions. It reads Auto Scaling
// groups with nodes, and launch templates, only if the options allow changing them.
func (c *Cluster) ReadCompute(ctx context.Context, state *plan.State, options api.UpgradeOptions) (err error) {
	if state.NodePools, err = c.ListNodePools(ctx); err != nil {
		return err
	}
	if err := c.readFargate(ctx, state); err != nil {
		return err
	}
	if options.ReplaceAL2 {
		// A replacement inherits the template version that a running update ends on.
		if state.HasUserData, err = c.readUserData(ctx, state.AfterOperations().NodeGroups); err != nil {
			return err
		}
	}
	return c.readScalingGroups(ctx, state, options.RollSelfManaged)
}

// readUserData reports, for each AL2 group with a launch template, whether that template has user data.
func (c *Cluster) readUserData(ctx context.Context, groups []plan.Observed[api.NodeGroup]) (map[string]bool, error) {
	hasUserData := map[string]bool{}
	for _, group := range groups {
		template := group.Spec.LaunchTemplate
		if template.ID == "" || !upgrade.IsAL2(group.Spec.AMIType) {
			continue
		}
		described, err := c.AWS.LaunchTemplate(ctx, template.ID, template.Version)
		if err != nil {
			return nil, err
		}
		hasUserData[group.ID] = described.UserData
	}
	return hasUserData, nil
}

func (c *Cluster) readFargate(ctx context.Context, state *plan.State) error {
	profiles, err := c.AWS.FargateProfileNames(ctx, c.Name)
	if err != nil {
		return err
	}
	state.HasFargateProfiles = len(profiles) > 0
	if !slices.ContainsFunc(state.Nodes, func(n plan.Node) bool { return n.Kind == plan.FargateNode }) {
		return nil
	}
	pods, err := c.kube.ListFargatePods(ctx)
	sizes := map[[3]string]int{}
	for _, pod := range pods {
		if kube.IsSafelyRecreated(pod) {
			kind, name := kube.WorkloadOf(pod)
			workload := [3]string{kind, pod.Namespace, name}
			sizes[workload]++
			state.LargestFargateWorkload = max(state.LargestFargateWorkload, sizes[workload])
		}
		if !kube.IsSafelyRecreated(pod) && pod.Spec.NodeName != "" {
			state.UnevictablePods = append(state.UnevictablePods, plan.UnevictablePod{
				Node: pod.Spec.NodeName, Pod: pod.Namespace + "/" + pod.Name,
			})
		}
	}
	return err
}
