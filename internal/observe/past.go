package observe

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// versionChanges lists a resource's updates that set a version, or may have, oldest first.
func (c *Cluster) versionChanges(ctx context.Context, resource plan.Resource) ([]types.Update, error) {
	updates, err := c.AWS.Updates(ctx, c.Scope(resource))
	updates = slices.DeleteFunc(updates, func(u types.Update) bool {
		return u.Status == types.UpdateStatusFailed || u.Status == types.UpdateStatusCancelled || OperationOf(resource, u).Version == ""
	})
	slices.SortFunc(updates, func(a, b types.Update) int { return aws.ToTime(a.CreatedAt).Compare(aws.ToTime(b.CreatedAt)) })
	return updates, err
}

// Past reads from EKS's record of updates how the cluster came to its version.
func (c *Cluster) Past(ctx context.Context, state plan.State) (plan.Past, error) {
	past := plan.Past{Now: time.Now(), Addons: map[string]string{}}
	moves, err := c.versionChanges(ctx, plan.Resource{Part: plan.ControlPlanePart})
	if err != nil {
		return past, err
	}
	var before spec.Version
	for _, update := range moves {
		// EKS's own patching repeats the version.
		if v := spec.MinorOf(OperationOf(plan.Resource{}, update).Version); v != before {
			if before, past.RolledBack = v, update.Type == types.UpdateTypeVersionRollback; !past.RolledBack {
				past.UpgradedAt = aws.ToTime(update.CreatedAt)
			}
		}
	}
	for _, addon := range state.Addons {
		resource := plan.Resource{Part: plan.AddonPart, Name: addon.Name}
		updates, err := c.versionChanges(ctx, resource)
		if err != nil {
			return past, err
		}
		since := slices.IndexFunc(updates, func(u types.Update) bool { return aws.ToTime(u.CreatedAt).After(past.UpgradedAt) })
		if since == 0 {
			past.Addons[addon.Name] = ""
		} else if since > 0 {
			past.Addons[addon.Name] = OperationOf(resource, updates[since-1]).Version
		}
	}
	return past, nil
}
