package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/aws/smithy-go"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// Sweep deletes what controllers made for a cluster that is gone, and returns
// every survivor. What will not go within the bound is a survivor, not an error.
func (a *Activities) Sweep(ctx context.Context, call Call, sweeping plan.Sweeping) ([]plan.Survivor, error) {
	s := &sweeper{Sweeping: sweeping, refusals: map[string]string{}, denied: map[string]bool{}}
	return perform(ctx, a, call, s.pass)
}

// sweeper lists everything once, polls what is to go by ID, and lists everything again at the end.
type sweeper struct {
	plan.Sweeping
	// waiting has what is to go, and was there at the last look.
	waiting []plan.Asset
	// refusals has AWS's last words on each asset, and denied those that waiting will not change.
	refusals map[string]string
	denied   map[string]bool
}

func (s *sweeper) pass(ctx context.Context, t *attempt) ([]plan.Survivor, error) {
	timeIsUp := len(s.waiting) > 0 && time.Now().After(t.deadline)
	assets, err := t.AWS.Refresh(ctx, s.waiting)
	if err != nil {
		return nil, err
	}
	toDelete, survivors := plan.Sweep(t.Name, s.Volumes, assets)
	if timeIsUp || len(s.deletable(toDelete)) == 0 {
		if assets, err = s.listAll(ctx, t); err != nil {
			return nil, err
		}
		toDelete, survivors = plan.Sweep(t.Name, s.Volumes, assets)
	}
	if s.waiting = s.deletable(toDelete); timeIsUp || len(s.waiting) == 0 {
		related, err := t.AWS.Related(ctx, t.Name, s.Related)
		return plan.MergeSurvivors(append(survivors, s.leaks(toDelete)...), related), err
	}
	var names []string
	for _, asset := range s.waiting {
		if err := s.delete(ctx, t, asset); err != nil {
			return nil, err
		}
		names = append(names, strings.TrimSuffix(asset.String()+": "+s.refusals[asset.ID], ": "))
	}
	return nil, errLookAgain{problem.Await("these to be gone: %s", text.Some(names, 3))}
}

func (s *sweeper) listAll(ctx context.Context, t *attempt) ([]plan.Asset, error) {
	assets, err := t.AWS.Assets(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	approved, err := t.AWS.Volumes(ctx, s.Volumes)
	if err != nil {
		return nil, err
	}
	// After the list, so that none of it can be a namesake's.
	if _, err := t.AWS.Cluster(ctx, t.Name); !cloud.IsNotFound(err) {
		return nil, cmp.Or(err, t.namesake())
	}
	return append(assets, approved...), nil
}

func (s *sweeper) deletable(assets []plan.Asset) []plan.Asset {
	return slices.DeleteFunc(slices.Clone(assets), func(a plan.Asset) bool { return s.denied[a.ID] })
}

func (s *sweeper) leaks(assets []plan.Asset) (leaks []plan.Survivor) {
	for _, asset := range assets {
		reason := cmp.Or(s.refusals[asset.ID], "it was still being deleted")
		if asset.Managed {
			reason = "Auto Mode manages it, and EKS has not deleted it. EC2 may list it only with --include-managed-resources"
		}
		leaks = append(leaks, plan.Survivor{Kind: asset.Kind, ID: asset.ID, Reason: reason})
	}
	return leaks
}

func (s *sweeper) delete(ctx context.Context, t *attempt, asset plan.Asset) error {
	if asset.Going || asset.Managed {
		return nil
	}
	err := t.AWS.DeleteAsset(ctx, asset)
	reply, answered := errors.AsType[smithy.APIError](err)
	switch {
	case err == nil, cloud.IsGone(err):
		delete(s.refusals, asset.ID)
	case !answered, awsHiccup(err):
		return err
	default:
		s.refusals[asset.ID] = text.Clip(reply.ErrorCode()+": "+reply.ErrorMessage(), 300)
		s.denied[asset.ID] = cloud.IsDenied(err)
	}
	return nil
}
