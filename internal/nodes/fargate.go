package nodes

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// RecreateFargatePods returns when every Fargate pod of a known kind runs on the target version, and the old nodes are
// gone.
func RecreateFargatePods(
	ctx context.Context, attempt *step.Attempt, update plan.VersionUpdate, rules monitor.Rules,
) error {
	recreation, err := startRecreation(ctx, attempt, update.MaxSurge, rules)
	if err != nil {
		return err
	}
	return attempt.Wait(ctx, func() error {
		nodes, err := attempt.ListNodes(ctx, "")
		if err != nil {
			return err
		}
		old := outdatedFargateNodes(nodes, update, attempt.ScheduledAt)
		if err := attempt.CheckWindow(); err != nil && len(old) > 0 {
			return err
		}
		return recreation.EvictFromNodes(ctx, old)
	})
}

// outdatedFargateNodes names the nodes whose pods an update recreates. A patch leaves those that have appeared since it
// began, so that it ends even if AWS gives new pods an older kubelet again.
func outdatedFargateNodes(nodes []plan.Node, update plan.VersionUpdate, began time.Time) (names []string) {
	older := plan.NodeNames(plan.OlderFargateNodes(nodes))
	for _, node := range nodes {
		patched := update.ByImage && slices.Contains(older, node.Name) &&
			node.CreatedAt.Before(began.Truncate(time.Second))
		if node.Kind == plan.FargateNode && (patched || isOutdated(node, update)) {
			names = append(names, node.Name)
		}
	}
	return names
}

// ProfileEviction is the input of EvictProfilePods.
type ProfileEviction struct {
	Profile string `json:"profile"`
	// Waived names the workloads whose pods may end with the profile.
	Waived   []string  `json:"waived,omitempty"`
	MaxSurge api.Surge `json:"maxSurge,omitempty"`
}

// EvictProfilePods evicts a Fargate profile's pods within their PodDisruptionBudgets, which EKS would ignore when it
// deletes the profile.
func EvictProfilePods(ctx context.Context, attempt *step.Attempt, request ProfileEviction, rules monitor.Rules) error {
	recreation, err := startRecreation(ctx, attempt, request.MaxSurge, rules)
	if err := cmp.Or(err, attempt.CheckWindow()); err != nil {
		return err
	}
	return attempt.Wait(ctx, func() error { return recreation.EvictFromProfile(ctx, request.Profile, request.Waived) })
}

// startRecreation also extends the stall timeout, because waiting for a pod to stay Ready is not a stall.
func startRecreation(
	ctx context.Context, attempt *step.Attempt, surge api.Surge, rules monitor.Rules,
) (*kube.FargateRoll, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	attempt.StallTimeout.Limit += rules.Steady
	return client.NewFargateRoll(kube.FargateRollOptions{
		Steady: time.Duration(rules.Steady), Timeout: time.Duration(rules.Limit.Limit), Waived: rules.Waived,
		MaxSurge: surge, IsRetry: attempt.IsRetry,
	}), nil
}

// RestartCoreDNS recreates CoreDNS's pods if they are waiting for a Fargate profile that now exists, and waits for
// them to be ready.
func RestartCoreDNS(ctx context.Context, attempt *step.Attempt) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	if live, err := client.Get(ctx, kube.CoreDNS); err != nil || live == nil {
		return err
	}
	stranded, err := client.CoreDNSNeedsEC2(ctx)
	if stranded {
		err = client.RestartCoreDNS(ctx, attempt.ScheduledAt.UTC().Format(time.RFC3339))
	}
	if err != nil {
		return err
	}
	readiness := client.NewReadinessCheck([]api.ObjectRef{kube.CoreDNS})
	return attempt.Wait(ctx, func() error { return readiness.Check(ctx) })
}
