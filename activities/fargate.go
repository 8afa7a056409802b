package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// CreateFargateProfile creates a Fargate profile, and waits for it to be ACTIVE.
func (a *Activities) CreateFargateProfile(ctx context.Context, call Call, want api.FargateProfile) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		profile, err := attempt.AWS.FargateProfile(ctx, attempt.Name, want.Name)
		return ensureCreated("Fargate profile "+want.Name, profile, err, observe.FargateProfileOf, func() error {
			return attempt.AWS.CreateFargateProfile(ctx, attempt.Name, want, attempt.RequestToken())
		})
	})
}

// RestartCoreDNS recreates CoreDNS's pods now that a Fargate profile selects them, and waits for them to be ready.
func (a *Activities) RestartCoreDNS(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return runOnCluster(ctx, a, call, nodes.RestartCoreDNS)
}

// RecreateFargatePods returns when every Fargate pod of a known kind runs on the target version.
func (a *Activities) RecreateFargatePods(
	ctx context.Context, call Call, update plan.VersionUpdate, rules monitor.Rules,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.RecreateFargatePods(ctx, attempt, update, rules)
	})
}

// EvictProfilePods evicts a Fargate profile's pods within their PodDisruptionBudgets, before the profile is deleted.
func (a *Activities) EvictProfilePods(
	ctx context.Context, call Call, request nodes.ProfileEviction, rules monitor.Rules,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.EvictProfilePods(ctx, attempt, request, rules)
	})
}
