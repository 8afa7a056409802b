package workflows

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func (a *apply) configureAddon(ctx workflow.Context, move plan.Move) error {
	return a.step(ctx, move.Title(), func(s step) error { return s.update(ctx, a.bounds.Addon, act.StartAddonUpdate, move) })
}

func (a *apply) itemRequest(item spec.AnyItem) activities.ItemRequest {
	version := cmp.Or(a.in.Spec.Version, a.version)
	return activities.ItemRequest{AnyItem: item, Encrypted: a.in.Encrypted(), Version: version}
}

// items runs each item once all that it depends on is ready, and independent ones side by side.
func (a *apply) items(tasks []plan.ItemTask) stage {
	return func(ctx workflow.Context) error {
		byName := map[string]spec.AnyItem{}
		for _, item := range a.in.Spec.Items() {
			byName[item.Item().Name] = item
		}
		return byDependency(ctx, tasks, func(ctx workflow.Context, task plan.ItemTask) error {
			request := a.itemRequest(byName[task.Name])
			request.Content = task.Content
			bound := a.bounds.Item
			if own := request.Item().Timeout; own > 0 {
				bound = spec.Bound{Name: bound.Name + ", or the item's own timeout", Limit: own}
			}
			return a.step(ctx, task.Title, func(s step) error {
				switch {
				case request.Release != nil:
					return s.write(ctx, helmWrite, bound, act.DeployRelease, nil, request)
				case request.Patch != nil:
					return s.write(ctx, kubernetesWrite, bound, act.ApplyPatch, nil, request)
				}
				return s.write(ctx, kubernetesWrite, bound, act.ApplyManifest, nil, request)
			})
		})
	}
}

func (a *apply) createCluster(ctx workflow.Context, s step, want plan.NewCluster) error {
	return s.write(ctx, awsWrite, a.bounds.ControlPlane, act.CreateCluster, &a.identity, want)
}

func (a *apply) changeSettings(ctx workflow.Context, s step, want spec.Settings) error {
	return s.configure(ctx, a.bounds.ControlPlane, act.StartClusterUpdate, want)
}

func (a *apply) turnOffAwsAuth(ctx workflow.Context, s step, migration plan.Migration) error {
	if err := s.call(ctx, kubernetesRead, a.bounds.Read, act.CheckMigration, migration).Get(ctx, nil); err != nil {
		return err
	}
	return a.changeSettings(ctx, s, spec.Settings{AccessConfig: spec.AccessConfig{AuthenticationMode: types.AuthenticationModeApi}})
}

func (a *apply) configureNodeGroup(ctx workflow.Context, s step, want spec.NodeGroup) error {
	if err := s.configure(ctx, a.bounds.NodeGroup, act.StartNodeGroupUpdate, want); err != nil {
		return err
	}
	return s.call(ctx, kubernetesRead, a.bounds.Verify, act.AwaitNodes, want.Name).Get(ctx, nil)
}

func (a *apply) removeItem(ctx workflow.Context, s step, removal plan.ItemRemoval) error {
	var kept []string
	err := s.write(ctx, helmWrite, a.bounds.Item, act.RemoveItem, &kept, removal)
	a.status.Kept = append(a.status.Kept, kept...)
	return err
}
