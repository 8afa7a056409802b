package nodes

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/karpenter"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// HoldRequest says which NodePools to hold.
type HoldRequest struct {
	plan.PoolHold
	// Expected are the pools that the run has seen held, and Lost those whose hold it has seen go. Neither is written
	// to, so that eksflow never fights another controller.
	Expected []string `json:"expected,omitempty"`
	Lost     []string `json:"lost,omitempty"`
}

// HoldReport is what was seen of the holds.
type HoldReport struct {
	Held []string `json:"held,omitempty"`
	// Lost has a finding for each pool that should be held and is not, by the pool's name.
	Lost map[string]api.Finding `json:"lost,omitempty"`
}

// HoldPools holds the drift of NodePools, and reports what it then sees.
func HoldPools(ctx context.Context, attempt *step.Attempt, request HoldRequest) (HoldReport, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return HoldReport{}, err
	}
	pools, err := attempt.ListNodePools(ctx)
	if err != nil {
		return HoldReport{}, err
	}
	expected := slices.Clone(request.Expected)
	refusals := map[string]error{}
	for _, pool := range pools {
		if !pool.CanHold() || request.Only != nil && !slices.Contains(request.Only, pool.Name) ||
			slices.Contains(request.Expected, pool.Name) || slices.Contains(request.Lost, pool.Name) {
			continue
		}
		expected = append(expected, pool.Name)
		err := karpenter.Hold(ctx, client, pool.Name)
		// AWS does not promise that a built-in pool can be edited.
		if pool.BuiltIn && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || kube.IsAdmissionDenied(err)) {
			refusals[pool.Name] = err
		} else if err != nil {
			return HoldReport{}, err
		}
	}
	report, err := ReadHolds(ctx, attempt, expected)
	for name, finding := range report.Lost {
		if refusal := refusals[name]; refusal != nil {
			finding.Message = "the hold on its drift was refused, so its nodes could be replaced ahead of the " +
				"health gates: " + text.Truncate(text.OneLine(refusal.Error()), 300)
			report.Lost[name] = finding
		}
	}
	return report, err
}

// ReadHolds reports which pools are held, and which of the expected ones are not.
func ReadHolds(ctx context.Context, attempt *step.Attempt, expected []string) (HoldReport, error) {
	pools, err := attempt.ListNodePools(ctx)
	report := HoldReport{Lost: map[string]api.Finding{}}
	for _, pool := range pools {
		switch {
		case pool.Hold == plan.Held:
			report.Held = append(report.Held, pool.Name)
		case slices.Contains(expected, pool.Name) && !pool.DriftBlocked:
			report.Lost[pool.Name] = plan.LostHold(pool)
		}
	}
	return report, err
}

// ReleasePool writes a pool's next images, if it has any, and then lets it drift.
func ReleasePool(ctx context.Context, attempt *step.Attempt, release plan.PoolRelease) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	if err := attempt.CheckWindow(); err != nil {
		return err
	}
	if release.Images != nil {
		if err := karpenter.SetImages(ctx, client, release); err != nil {
			return err
		}
	}
	if release.Rollback {
		if err := attempt.Wait(ctx, func() error { return checkImagesAreBack(ctx, attempt, release) }); err != nil {
			return err
		}
	}
	return karpenter.Release(ctx, client, release.Pool)
}

// checkImagesAreBack returns a problem.NotYet while Karpenter still has a held pool's newer images. It caches the
// cluster's version for minutes, and would use that time to replace the nodes that are on the old one.
func checkImagesAreBack(ctx context.Context, attempt *step.Attempt, release plan.PoolRelease) error {
	pools, err := attempt.ListNodePools(ctx)
	pool := plan.FindPool(pools, release.Pool)
	if err != nil || pool.Hold != plan.Held || release.Images == nil && !pool.Reaches(release.To) {
		return err
	}
	if pool.Images.Stale || pool.Images.Newest > release.To {
		return problem.Await("Karpenter to find the images of EC2NodeClass %s for %s", pool.Class, release.To)
	}
	return nil
}
