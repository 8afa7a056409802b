package observe

import (
	"context"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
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
	for i, group := range state.NodeGroups {
		if template := group.Observed.Spec.LaunchTemplate; options.ReplaceAL2 &&
			template.ID != "" && strings.HasPrefix(group.AMIType, "AL2_") {
			described, err := c.AWS.LaunchTemplate(ctx, template.ID, template.Version)
			if err != nil {
				return err
			}
			state.NodeGroups[i].UserData = described.UserData
		}
	}
	return c.readScalingGroups(ctx, state, options.RollSelfManaged)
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
	for _, pod := range pods {
		if !kube.IsSafelyRecreated(pod) && pod.Spec.NodeName != "" {
			state.UnevictablePods = append(state.UnevictablePods, plan.UnevictablePod{
				Node: pod.Spec.NodeName, Pod: pod.Namespace + "/" + pod.Name,
			})
		}
	}
	return err
}
