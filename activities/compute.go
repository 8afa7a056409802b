package activities

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// CreateNodeGroup returns when the group is ACTIVE and its nodes are Ready.
func (a *Activities) CreateNodeGroup(ctx context.Context, call Call, want plan.NewGroup) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		read := func() (*types.Nodegroup, error) { return t.AWS.NodeGroup(ctx, t.Name, want.Name) }
		_, err := create("node group "+want.Name, read, observe.GroupOf, func() (err error) {
			group := want.NodeGroup
			if want.HopLimit != 0 {
				if group, err = t.withHopLimit(ctx, want); err != nil {
					return err
				}
			}
			if want.Replaces != "" {
				old, err := t.AWS.NodeGroup(ctx, t.Name, want.Replaces)
				if err != nil {
					return err
				}
				group.ScalingConfig.DesiredSize = new(max(aws.ToInt32(group.ScalingConfig.DesiredSize), aws.ToInt32(old.ScalingConfig.DesiredSize)))
			}
			// A new group gets the cluster's version, and a custom AMI must be sent neither that nor its type.
			group.Version, group.ScalingConfig = 0, plan.WholeScaling(group.ScalingConfig)
			if group.AMIType == types.AMITypesCustom {
				group.AMIType = ""
			}
			in := spec.Reshape[eks.CreateNodegroupInput](group)
			in.ClusterName, in.NodegroupName, in.ClientRequestToken = &t.Name, &want.Name, requestToken(ctx)
			_, err = t.AWS.EKS.CreateNodegroup(ctx, &in)
			return err
		})
		if err != nil {
			return err
		}
		return t.nodesReady(ctx, want.Name)
	})
}

// nodesReady is a problem.NotYet until a group has as many Ready nodes as it wants.
func (t *attempt) nodesReady(ctx context.Context, name string) error {
	group, err := t.AWS.NodeGroup(ctx, t.Name, name)
	if err != nil {
		return err
	}
	nodes, err := t.Nodes(ctx, name)
	ready, desired := len(slices.DeleteFunc(nodes, func(n plan.Node) bool { return !n.Ready })), int(aws.ToInt32(group.ScalingConfig.DesiredSize))
	if err == nil && ready < desired {
		return problem.Await("node group %s: %d of %d nodes are Ready", name, ready, desired)
	}
	return err
}

// AwaitNodes returns when a group has as many Ready nodes as it wants.
func (a *Activities) AwaitNodes(ctx context.Context, call Call, name string) (Done, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) { return Done{}, t.nodesReady(ctx, name) })
}

// StartNodeGroupUpdate sends only what differs, and returns nil if nothing does.
func (a *Activities) StartNodeGroupUpdate(ctx context.Context, call Call, want spec.NodeGroup) (*plan.Operation, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Operation, error) {
		return t.startUpdate(ctx, plan.Resource{Part: plan.NodeGroupPart, Name: want.Name}, oursOfType(types.UpdateTypeConfigUpdate), func() (*types.Update, error) {
			described, err := t.AWS.NodeGroup(ctx, t.Name, want.Name)
			if err != nil {
				return nil, err
			}
			have := observe.GroupOf(*described).Spec.NodeConfig
			if len(plan.ConfigDiff(want.NodeConfig, have)) == 0 {
				return nil, nil
			}
			in := configUpdate(have, plan.ConfigAfter(have, want.NodeConfig))
			in.ClusterName, in.NodegroupName, in.ClientRequestToken = &t.Name, &want.Name, requestToken(ctx)
			out, err := t.AWS.EKS.UpdateNodegroupConfig(ctx, in)
			if err != nil {
				return nil, err
			}
			return out.Update, nil
		})
	})
}

func configUpdate(have, end spec.NodeConfig) *eks.UpdateNodegroupConfigInput {
	in := &eks.UpdateNodegroupConfigInput{}
	// An autoscaler may change the size at any time, and EKS scales down past disruption budgets. So only what differs is sent.
	scaling := types.NodegroupScalingConfig{
		MinSize:     ifChanged(end.ScalingConfig.MinSize, have.ScalingConfig.MinSize),
		MaxSize:     ifChanged(end.ScalingConfig.MaxSize, have.ScalingConfig.MaxSize),
		DesiredSize: ifChanged(end.ScalingConfig.DesiredSize, have.ScalingConfig.DesiredSize),
	}
	if scaling != (types.NodegroupScalingConfig{}) {
		in.ScalingConfig = &scaling
	}
	if len(plan.Diff(end.UpdateConfig, have.UpdateConfig)) > 0 {
		in.UpdateConfig = spec.Reshape[*types.NodegroupUpdateConfig](end.UpdateConfig)
	}
	if len(plan.Diff(end.NodeRepairConfig, have.NodeRepairConfig)) > 0 {
		in.NodeRepairConfig = spec.Reshape[*types.NodeRepairConfig](end.NodeRepairConfig)
	}
	if !maps.Equal(end.Labels, have.Labels) {
		in.Labels = &types.UpdateLabelsPayload{}
		if len(end.Labels) > 0 {
			in.Labels.AddOrUpdateLabels = end.Labels
		}
		for _, key := range spec.SortedKeys(have.Labels) {
			if _, stays := end.Labels[key]; !stays {
				in.Labels.RemoveLabels = append(in.Labels.RemoveLabels, key)
			}
		}
	}
	if len(plan.Diff(end.Taints, have.Taints)) > 0 {
		in.Taints = &types.UpdateTaintsPayload{}
		for _, taint := range end.Taints {
			in.Taints.AddOrUpdateTaints = append(in.Taints.AddOrUpdateTaints, spec.Reshape[types.Taint](taint))
		}
		for _, taint := range have.Taints {
			if !slices.ContainsFunc(end.Taints, func(t spec.Taint) bool { return t.Key == taint.Key && t.Effect == taint.Effect }) {
				in.Taints.RemoveTaints = append(in.Taints.RemoveTaints, spec.Reshape[types.Taint](taint))
			}
		}
	}
	return in
}

func ifChanged(want, have *int32) *int32 {
	if have != nil && *want == *have {
		return nil
	}
	return want
}

// CreateFargateProfile returns when the profile is ACTIVE.
func (a *Activities) CreateFargateProfile(ctx context.Context, call Call, want spec.FargateProfile) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		read := func() (*types.FargateProfile, error) { return t.AWS.Profile(ctx, t.Name, want.Name) }
		_, err := create("Fargate profile "+want.Name, read, observe.ProfileOf, func() error {
			in := spec.Reshape[eks.CreateFargateProfileInput](want)
			in.ClusterName, in.FargateProfileName, in.ClientRequestToken = &t.Name, &want.Name, requestToken(ctx)
			_, err := t.AWS.EKS.CreateFargateProfile(ctx, &in)
			return err
		})
		return err
	})
}

// MoveCoreDNS has CoreDNS's pods made anew, now that a Fargate profile takes them, and returns when they are ready.
func (a *Activities) MoveCoreDNS(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		client, err := t.Kube(ctx)
		if err != nil {
			return err
		}
		if live, err := client.Get(ctx, kube.CoreDNS); err != nil || live == nil {
			return err
		}
		stranded, err := client.CoreDNSStranded(ctx)
		if stranded {
			err = client.RestartCoreDNS(ctx, activity.GetInfo(ctx).ScheduledTime.UTC().Format(time.RFC3339))
		}
		if err != nil {
			return err
		}
		readiness := client.Follow([]spec.ObjectRef{kube.CoreDNS})
		return t.await(ctx, func() error { return readiness.Check(ctx) })
	})
}

// CreateAddon returns when the add-on is ACTIVE.
func (a *Activities) CreateAddon(ctx context.Context, call Call, want spec.Addon) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		read := func() (*types.Addon, error) { return t.AWS.Addon(ctx, t.Name, want.Name) }
		_, err := create("add-on "+want.Name, read, observe.AddonOf, func() error {
			_, err := t.AWS.EKS.CreateAddon(ctx, &eks.CreateAddonInput{
				ClusterName: &t.Name, AddonName: &want.Name, AddonVersion: &want.Version, ClientRequestToken: requestToken(ctx),
				ConfigurationValues: given(want.Configuration()), ServiceAccountRoleArn: given(want.ServiceAccountRoleARN),
				ResolveConflicts: want.ResolveConflicts, Tags: want.Tags,
			})
			return err
		})
		return err
	})
}

// given is nil for an empty string.
func given(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
