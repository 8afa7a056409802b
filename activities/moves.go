package activities

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// startMove returns the update that makes a move, or nil if it has been made.
func (a *Activities) startMove(ctx context.Context, call Call, move plan.Move,
	send func(context.Context, *attempt, *types.Cluster) (*types.Update, error),
) (*plan.Operation, error) {
	same := func(op plan.Operation, ours bool) bool {
		if move.Settings.Given() {
			return ours // Somebody else's update to this version would lack the settings.
		}
		return (move.CustomAMI || op.Version == move.To) && (move.TemplateVersion == "" || op.TemplateVersion == move.TemplateVersion)
	}
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Operation, error) {
		return t.startUpdate(ctx, move.Resource, same, func() (*types.Update, error) {
			cluster, err := t.Describe(ctx)
			if err != nil {
				return nil, err
			}
			return send(ctx, t, cluster)
		})
	})
}

// movedMeanwhile stops a run whose plan somebody else has overtaken. Going on could be a downgrade.
func movedMeanwhile(move plan.Move, now string) error {
	return problem.New(problem.Refused, "%s is on %s, but the plan expects %s; something else changed it. Run again to plan from there",
		move.Resource, now, move.From)
}

// StartControlPlaneUpgrade moves the control plane by one minor, up or back.
func (a *Activities) StartControlPlaneUpgrade(ctx context.Context, call Call, move plan.Move) (*plan.Operation, error) {
	return a.startMove(ctx, call, move, func(ctx context.Context, t *attempt, cluster *types.Cluster) (*types.Update, error) {
		switch now := aws.ToString(cluster.Version); now {
		case move.To:
			return nil, nil
		case move.From:
		default:
			return nil, movedMeanwhile(move, now)
		}
		out, err := t.AWS.EKS.UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{
			Name: &t.Name, Version: &move.To, Force: move.Force, ClientRequestToken: requestToken(ctx),
		})
		if err != nil {
			return nil, err
		}
		return out.Update, nil
	})
}

// StartAddonUpdate changes an add-on's version, and of its settings only those that the move gives.
func (a *Activities) StartAddonUpdate(ctx context.Context, call Call, move plan.Move) (*plan.Operation, error) {
	return a.startMove(ctx, call, move, func(ctx context.Context, t *attempt, _ *types.Cluster) (*types.Update, error) {
		addon, err := t.AWS.Addon(ctx, t.Name, move.Name)
		if err != nil {
			return nil, err
		}
		want := move.Settings
		switch now := aws.ToString(addon.AddonVersion); {
		case now == move.To && addon.Status != types.AddonStatusUpdateFailed && len(plan.AddonDiff(want, observe.AddonOf(*addon).Spec.AddonSettings)) == 0:
			return nil, nil
		case now != move.To && now != move.From:
			return nil, movedMeanwhile(move, now)
		}
		out, err := t.AWS.EKS.UpdateAddon(ctx, &eks.UpdateAddonInput{
			ClusterName: &t.Name, AddonName: &move.Name, AddonVersion: &move.To, ClientRequestToken: requestToken(ctx),
			ResolveConflicts: cmp.Or(want.ResolveConflicts, types.ResolveConflictsPreserve),
			// EKS does not promise to keep what an update leaves out.
			ServiceAccountRoleArn: cmp.Or(given(want.ServiceAccountRoleARN), addon.ServiceAccountRoleArn),
			ConfigurationValues:   cmp.Or(given(want.Configuration()), addon.ConfigurationValues),
		})
		if err != nil {
			return nil, err
		}
		return out.Update, nil
	})
}

// StartNodeGroupRoll has EKS replace a managed node group's nodes, within disruption budgets.
func (a *Activities) StartNodeGroupRoll(ctx context.Context, call Call, move plan.Move) (*plan.Operation, error) {
	return a.startMove(ctx, call, move, func(ctx context.Context, t *attempt, _ *types.Cluster) (*types.Update, error) {
		described, err := t.AWS.NodeGroup(ctx, t.Name, move.Name)
		if err != nil {
			return nil, err
		}
		group := observe.GroupOf(*described).Spec
		onVersion := move.CustomAMI || group.Version >= spec.MinorOf(move.To)
		onTemplate := move.TemplateVersion == "" || move.TemplateVersion == group.LaunchTemplate.Version
		if onVersion && onTemplate && !move.Redo {
			return nil, nil
		}
		in := &eks.UpdateNodegroupVersionInput{ClusterName: &t.Name, NodegroupName: &move.Name, Force: move.Force, ClientRequestToken: requestToken(ctx)}
		if !move.CustomAMI {
			in.Version = &move.To
		}
		if move.TemplateVersion != "" && described.LaunchTemplate != nil {
			// EKS returns the template's ID and name, and refuses to be sent both.
			in.LaunchTemplate = &types.LaunchTemplateSpecification{Id: described.LaunchTemplate.Id, Version: &move.TemplateVersion}
		}
		out, err := t.AWS.EKS.UpdateNodegroupVersion(ctx, in)
		if err != nil {
			return nil, err
		}
		return out.Update, nil
	})
}
