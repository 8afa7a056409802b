package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// StartNodeGroupRoll asks EKS to replace a managed node group's nodes. It returns nil if the group is already on the
// target version.
func (a *Activities) StartNodeGroupRoll(
	ctx context.Context, call Call, update plan.VersionUpdate,
) (*api.Operation, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*api.Operation, error) {
		return startUpdate(ctx, attempt, update.Resource, matchVersion(update), func() (*types.Update, error) {
			if _, err := attempt.Describe(ctx); err != nil {
				return nil, err
			}
			group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, update.Name)
			if err != nil {
				return nil, err
			}
			have := observe.NodeGroupOf(*group).Spec
			to := api.MinorOf(update.To)
			onImage := have.Version == to && update.Image.IsMetBy(have.ReleaseVersion)
			onVersion := update.CustomAMI || have.Version > to || onImage
			onTemplate := update.TemplateVersion == "" || update.TemplateVersion == have.LaunchTemplate.Version
			if onVersion && onTemplate && !update.Retry {
				return nil, nil
			}
			roll := aws.NodeGroupRoll{TemplateVersion: update.TemplateVersion, Force: update.Force}
			if !update.CustomAMI {
				roll.Version, roll.Release = update.To, update.Image.Release
			}
			if onImage && roll.Release != "" {
				roll.Release = have.ReleaseVersion // Somebody may have patched it since the plan.
			}
			return attempt.AWS.UpdateNodeGroupVersion(ctx, attempt.Name, group, roll, attempt.RequestToken())
		})
	})
}

// RecordOverride tags a managed node group with its updateConfig, and with the one that a roll's surge needs. It
// returns nil if the group needs no change, or if that roll is running already.
func (a *Activities) RecordOverride(ctx context.Context, call Call, update plan.VersionUpdate) (*plan.Override, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Override, error) {
		running, err := attempt.ListRunningUpdates(ctx, update.Resource)
		isRoll := func(op api.Operation) bool { return matchVersion(update)(op, false) }
		switch {
		case slices.ContainsFunc(running, isRoll):
			return nil, nil
		case len(running) > 0: // It may change the setting that is about to be recorded.
			return nil, problem.Await("%s, which this run did not start", running[0])
		}
		if err := cmp.Or(err, attempt.CheckWindow()); err != nil {
			return nil, err
		}
		return nodes.RecordOverride(ctx, attempt, update.Name, update.MaxSurge)
	})
}

// RestoreUpdateConfig gives a managed node group the updateConfig that it had before a roll, and waits for EKS. It
// fails at once while a roll is running.
func (a *Activities) RestoreUpdateConfig(ctx context.Context, call Call, request nodes.RestoreRequest) (Done, error) {
	restorer := &nodes.Restorer{RestoreRequest: request}
	return runOnCluster(ctx, a, call, restorer.Poll)
}
