package activities

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// CreateAddon installs an add-on, and waits for it to be ACTIVE.
func (a *Activities) CreateAddon(ctx context.Context, call Call, want api.Addon) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		addon, err := attempt.AWS.Addon(ctx, attempt.Name, want.Name)
		return ensureCreated("add-on "+want.Name, addon, err, observe.AddonOf, func() error {
			expanded := want
			if expanded.AddonSettings, err = attempt.ExpandAddonValues(ctx, want.AddonSettings); err != nil {
				return err
			}
			return attempt.AWS.CreateAddon(ctx, attempt.Name, expanded, attempt.RequestToken())
		})
	})
}

// StartAddonUpdate starts changing an add-on's version, and those of its settings that are given. It returns nil if
// nothing needs to change.
func (a *Activities) StartAddonUpdate(
	ctx context.Context, call Call, update plan.VersionUpdate,
) (*api.Operation, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*api.Operation, error) {
		return startUpdate(ctx, attempt, update.Resource, matchVersion(update), func() (*types.Update, error) {
			if _, err := attempt.Describe(ctx); err != nil {
				return nil, err
			}
			addon, err := attempt.AWS.Addon(ctx, attempt.Name, update.Name)
			if err != nil {
				return nil, err
			}
			settings, err := attempt.ExpandAddonValues(ctx, update.Settings)
			if err != nil {
				return nil, err
			}
			current := aws.ToString(addon.AddonVersion)
			have := observe.AddonOf(*addon)
			if update.Settings.PodIdentityAssociations != nil {
				all, err := attempt.AWS.PodIdentities(ctx,
					eks.ListPodIdentityAssociationsInput{ClusterName: &attempt.Name})
				if err != nil {
					return nil, err
				}
				have.Spec.PodIdentityAssociations = observe.AddonIdentitiesOf(have.ARN, all)
			}
			hasSettings := len(plan.AddonDiff(settings, have.Spec.AddonSettings)) == 0
			switch {
			case current == update.To && hasSettings && addon.Status != types.AddonStatusUpdateFailed:
				return nil, nil
			case current != update.To && current != update.From:
				return nil, stalePlanError(update, current)
			}
			return attempt.AWS.UpdateAddon(ctx, attempt.Name, addon, update.To, settings, attempt.RequestToken())
		})
	})
}
