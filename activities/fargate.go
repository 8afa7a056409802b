package activities

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

// RecreateFargatePods returns when every Fargate pod of a known kind runs on the new version, and the old nodes are gone.
func (a *Activities) RecreateFargatePods(ctx context.Context, call Call, move plan.Move, rules HealthRules) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		recreation, err := t.startRecreation(ctx, rules)
		if err != nil {
			return err
		}
		return t.await(ctx, func() error {
			old, err := t.nodeNames(ctx, func(n plan.Node) bool { return n.Kind == plan.FargateNode && outOfStep(n, move) })
			if err != nil {
				return err
			}
			if err := t.mayDisrupt(); err != nil && len(old) > 0 {
				return err
			}
			return recreation.LeaveNodes(ctx, old)
		})
	})
}

// EvictProfilePods returns when a Fargate profile can be deleted within its pods' budgets, which EKS would not honour.
func (a *Activities) EvictProfilePods(ctx context.Context, call Call, profile string, waived []string, rules HealthRules) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		recreation, err := t.startRecreation(ctx, rules)
		if err := cmp.Or(err, t.mayDisrupt()); err != nil {
			return err
		}
		return t.await(ctx, func() error { return recreation.LeaveProfile(ctx, profile, waived) })
	})
}

// startRecreation also lengthens the stall bound, since the wait for a pod to be steady is no stall.
func (t *attempt) startRecreation(ctx context.Context, rules HealthRules) (*kube.Recreation, error) {
	client, err := t.Kube(ctx)
	if err != nil {
		return nil, err
	}
	t.call.Stall.Limit += rules.Steady
	return client.Recreate(kube.RecreationRules{
		Steady: time.Duration(rules.Steady), Limit: time.Duration(rules.Limit.Limit), Excused: rules.Excused,
		Retried: activity.GetInfo(ctx).Attempt > 1,
	}), nil
}
