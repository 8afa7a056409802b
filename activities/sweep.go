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
	// refusals has AWS's last words on each asset, and denied those that waiting will not change.
	refusals, denied := map[string]string{}, map[string]bool{}
	tried := false
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]plan.Survivor, error) {
		assets, err := t.AWS.Assets(ctx, t.Name)
		if err != nil {
			return nil, err
		}
		// After the list, so that none of it can be a namesake's.
		if _, err := t.AWS.Cluster(ctx, t.Name); !cloud.IsNotFound(err) {
			return nil, cmp.Or(err, t.namesake())
		}
		doomed, survivors := plan.Sweep(t.Name, sweeping.DeleteVolumes, assets)
		hopeful := slices.DeleteFunc(slices.Clone(doomed), func(a plan.Asset) bool { return denied[a.ID] })
		if len(hopeful) == 0 || tried && time.Now().After(t.deadline) {
			for _, asset := range doomed {
				survivors = append(survivors, plan.Survivor{Kind: asset.Kind, ID: asset.ID, Reason: cmp.Or(refusals[asset.ID], "it was still being deleted")})
			}
			return survivors, nil
		}
		var names []string
		for _, asset := range hopeful {
			if err := t.sweepOne(ctx, asset, refusals, denied); err != nil {
				return nil, err
			}
			names = append(names, strings.TrimSuffix(asset.String()+": "+refusals[asset.ID], ": "))
		}
		tried = true
		return nil, errLookAgain{problem.Await("these to be gone: %s", text.Some(names, 3))}
	})
}

func (t *attempt) sweepOne(ctx context.Context, asset plan.Asset, refusals map[string]string, denied map[string]bool) error {
	if asset.Going {
		return nil
	}
	err := t.AWS.DeleteAsset(ctx, asset)
	reply, answered := errors.AsType[smithy.APIError](err)
	switch {
	case err == nil, cloud.IsGone(err):
		delete(refusals, asset.ID)
	case !answered, awsHiccup(err):
		return err
	default:
		refusals[asset.ID] = text.Clip(reply.ErrorCode()+": "+reply.ErrorMessage(), 300)
		denied[asset.ID] = cloud.IsDenied(err)
	}
	return nil
}
