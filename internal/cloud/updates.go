package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// UpdateScope is whose updates are meant. EKS keeps those of node groups and
// add-ons apart from the cluster's own.
type UpdateScope struct {
	Cluster   string
	NodeGroup *string
	Addon     *string
}

// Update describes one update.
func (s *Session) Update(ctx context.Context, scope UpdateScope, id string) (*types.Update, error) {
	if cached, ok := s.finished.Get(id); ok {
		return cached, nil
	}
	out, err := s.EKS.DescribeUpdate(ctx, &eks.DescribeUpdateInput{
		Name: &scope.Cluster, NodegroupName: scope.NodeGroup, AddonName: scope.Addon, UpdateId: &id,
	})
	if err != nil {
		return nil, err
	}
	if Finished(out.Update) {
		s.finished.Add(id, out.Update)
	}
	return out.Update, nil
}

// Updates describes every update in a scope.
func (s *Session) Updates(ctx context.Context, scope UpdateScope) ([]types.Update, error) {
	pages := eks.NewListUpdatesPaginator(s.EKS, &eks.ListUpdatesInput{
		Name: &scope.Cluster, NodegroupName: scope.NodeGroup, AddonName: scope.Addon,
	})
	ids := func() ([]string, error) {
		return names(ctx, pages, func(page *eks.ListUpdatesOutput) []string { return page.UpdateIds })
	}
	return each(ids, func(id string) (*types.Update, error) { return s.Update(ctx, scope, id) })
}

// Finished takes a status that it does not know, such as Cancelling, as still running.
func Finished(u *types.Update) bool {
	return u.Status == types.UpdateStatusSuccessful || u.Status == types.UpdateStatusFailed || u.Status == types.UpdateStatusCancelled
}
