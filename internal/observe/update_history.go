package observe

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

// listVersionUpdates lists a resource's version updates that did not fail and were not cancelled, oldest first.
func (c *Cluster) listVersionUpdates(ctx context.Context, resource api.Resource) ([]types.Update, error) {
	updates, err := c.AWS.Updates(ctx, c.UpdateScope(resource))
	updates = slices.DeleteFunc(updates, func(u types.Update) bool {
		return u.Status == types.UpdateStatusFailed || u.Status == types.UpdateStatusCancelled ||
			OperationOf(resource, u).Version == ""
	})
	slices.SortFunc(updates, func(a, b types.Update) int {
		return aws.ToTime(a.CreatedAt).Compare(aws.ToTime(b.CreatedAt))
	})
	return updates, err
}

// ReadUpdateHistory reads from EKS's updates how the cluster and its add-ons reached their versions.
func (c *Cluster) ReadUpdateHistory(ctx context.Context, state plan.State) (upgrade.UpdateHistory, error) {
	history := upgrade.UpdateHistory{Now: time.Now(), Addons: map[string]string{}}
	versionUpdates, err := c.listVersionUpdates(ctx, api.Resource{Kind: api.ResourceControlPlane})
	if err != nil {
		return history, err
	}
	var before api.Version
	for _, update := range versionUpdates {
		// EKS's own patching repeats the version.
		if v := api.MinorOf(OperationOf(api.Resource{}, update).Version); v != before {
			before = v
			history.RolledBack = update.Type == types.UpdateTypeVersionRollback
			if !history.RolledBack {
				history.UpgradedAt = aws.ToTime(update.CreatedAt)
			}
		}
	}
	for _, addon := range state.Addons {
		resource := api.Resource{Kind: api.ResourceAddon, Name: addon.ID}
		updates, err := c.listVersionUpdates(ctx, resource)
		if err != nil {
			return history, err
		}
		since := slices.IndexFunc(updates, func(u types.Update) bool {
			return aws.ToTime(u.CreatedAt).After(history.UpgradedAt)
		})
		if since == 0 {
			history.Addons[addon.ID] = ""
		} else if since > 0 {
			history.Addons[addon.ID] = OperationOf(resource, updates[since-1]).Version
		}
	}
	return history, nil
}
