package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/text"
)

// UpdateScope names the resource whose updates are read. EKS lists the updates of node groups and add-ons separately
// from the cluster's.
type UpdateScope struct {
	Cluster   string
	NodeGroup *string
	Addon     *string
}

type updateKey struct{ account, region, id string }

// Update describes one update. Finished updates are cached: EKS lists only IDs, so finding the running update would
// otherwise cost one call for every past one.
func (s *Session) Update(ctx context.Context, scope UpdateScope, id string) (*types.Update, error) {
	key := updateKey{s.Account, s.config.Region, id}
	cached, _ := s.finishedUpdates.Get(key)
	if update, ok := cached.(*types.Update); ok {
		return update, nil
	}
	out, err := s.EKS.DescribeUpdate(ctx, &eks.DescribeUpdateInput{
		Name: &scope.Cluster, NodegroupName: scope.NodeGroup, AddonName: scope.Addon, UpdateId: &id,
	})
	if err != nil {
		return nil, err
	}
	if IsUpdateFinished(out.Update) {
		s.finishedUpdates.Add(key, out.Update)
	}
	return out.Update, nil
}

// Updates describes every update in a scope.
func (s *Session) Updates(ctx context.Context, scope UpdateScope) ([]types.Update, error) {
	pages := eks.NewListUpdatesPaginator(s.EKS, &eks.ListUpdatesInput{
		Name: &scope.Cluster, NodegroupName: scope.NodeGroup, AddonName: scope.Addon,
	})
	ids := func() ([]string, error) {
		return sortedNames(ctx, pages, func(page *eks.ListUpdatesOutput) []string { return page.UpdateIds })
	}
	return describeEach(ids, func(id string) (*types.Update, error) { return s.Update(ctx, scope, id) })
}

// IsUpdateFinished reports whether an update has ended. An unknown status, such as Cancelling, counts as running.
func IsUpdateFinished(u *types.Update) bool {
	return u.Status == types.UpdateStatusSuccessful || u.Status == types.UpdateStatusFailed ||
		u.Status == types.UpdateStatusCancelled
}

// UpdateErrors returns the errors of a failed update as one line.
func UpdateErrors(update *types.Update) string {
	var reasons []string
	for _, detail := range update.Errors {
		reason := fmt.Sprintf("%s: %s", detail.ErrorCode, strings.TrimSuffix(aws.ToString(detail.ErrorMessage), "."))
		if len(detail.ResourceIds) > 0 {
			reason += " (" + text.JoinFirst(detail.ResourceIds, 10) + ")"
		}
		reasons = append(reasons, reason)
	}
	if len(reasons) == 0 {
		return "EKS gave no reason"
	}
	return strings.Join(reasons, "; ")
}

// IsPodEvictionFailure reports whether a node group update failed because EKS could not evict a pod.
func IsPodEvictionFailure(update *types.Update) bool {
	return slices.ContainsFunc(update.Errors, func(detail types.ErrorDetail) bool {
		return detail.ErrorCode == types.ErrorCodePodEvictionFailure
	})
}
