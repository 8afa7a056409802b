package activities

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// suspension is what a roll has turned off in an Auto Scaling group. It is kept in a tag, which is written first.
type suspension struct {
	rebalancing bool
	warmPool    cloud.WarmPoolLimits
}

const suspensionFormat = "AZRebalance=%t warmPoolMin=%d warmPoolPrepared=%d"

// tag is empty if nothing is turned off.
func (s suspension) tag() string {
	if s == (suspension{}) {
		return ""
	}
	return fmt.Sprintf(suspensionFormat, s.rebalancing, s.warmPool.Min, s.warmPool.Prepared)
}

func suspensionOf(group *cloud.ScalingGroup) (s suspension, err error) {
	tag := group.Tag(observe.SuspendedTag)
	if tag == "" {
		return s, nil
	}
	_, err = fmt.Sscanf(tag, suspensionFormat, &s.rebalancing, &s.warmPool.Min, &s.warmPool.Prepared)
	if err != nil || s.tag() != tag {
		return s, problem.New(problem.Failed,
			"the tag %s on Auto Scaling group %s has been edited; check the group's suspended processes and warm pool, and delete the tag",
			observe.SuspendedTag, aws.ToString(group.AutoScalingGroupName))
	}
	return s, nil
}

func (s suspension) record(ctx context.Context, group *cloud.ScalingGroup) error {
	if s.tag() == group.Tag(observe.SuspendedTag) {
		return nil
	}
	return group.SetTag(ctx, observe.SuspendedTag, s.tag())
}

// SuspendScalingGroup suspends AZRebalance, which would end nodes undrained, and empties the warm pool, which has the old image.
func (a *Activities) SuspendScalingGroup(ctx context.Context, call Call, name string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		return t.await(ctx, func() error { return t.suspend(ctx, name) })
	})
}

func (t *attempt) suspend(ctx context.Context, name string) error {
	group, err := t.AWS.ScalingGroup(ctx, name)
	if err != nil {
		return err
	}
	s, err := suspensionOf(group)
	if err != nil {
		return err
	}
	var empty cloud.WarmPoolLimits
	s.rebalancing = s.rebalancing || group.Rebalances() && len(group.AvailabilityZones) > 1 && len(group.Instances) > 0
	if limits := group.WarmPool(); limits != empty {
		s.warmPool = limits
	}
	if err := s.record(ctx, group); err != nil {
		return err
	}
	if s.rebalancing {
		if err := group.SetRebalancing(ctx, false); err != nil {
			return err
		}
	}
	if err := group.SetWarmPool(ctx, empty); err != nil {
		return err
	}
	if left := int(aws.ToInt32(group.WarmPoolSize)); left > 0 {
		return problem.AwaitFewer("warm instances", left, "the warm pool of Auto Scaling group %s to empty", name)
	}
	return nil
}

// RestoreScalingGroup undoes SuspendScalingGroup, and ends a surge that has added nothing.
// It terminates no instance, and returns what it has to leave for a later run.
func (a *Activities) RestoreScalingGroup(ctx context.Context, call Call, name string) ([]string, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (left []string, err error) {
		r := &scalingRoll{attempt: t, move: plan.Move{Resource: plan.Resource{Part: plan.ScalingGroupPart, Name: name}}}
		if r.group, err = t.AWS.ScalingGroup(ctx, name); err != nil {
			return nil, err
		}
		// This needs no nodes, so it also works while the Kubernetes API is away.
		r.readRoster(nil)
		if s, ok := parseSurge(r.group.Tag(observe.SurgeTag), r.roster); ok && s.added > 0 {
			r.surge = s
			if r.roster.desired <= s.size {
				s.added = 0
			}
			if err := r.record(ctx, s); err != nil {
				return nil, err
			}
		}
		if r.surge.added > 0 {
			more := "one node"
			if r.surge.added > 1 {
				more = fmt.Sprintf("%d nodes", r.surge.added)
			}
			left = append(left, fmt.Sprintf("%s has %s more than its size, until a later run finishes its roll or rolls it back", r.move.Resource, more))
		}
		suspended, err := r.resume(ctx)
		if suspended {
			left = append(left, fmt.Sprintf("%s keeps AZRebalance suspended until then, since it would terminate a node undrained", r.move.Resource))
		}
		return left, err
	})
}

// resume turns on what the roll turned off. Rebalancing stays suspended while a surge leaves the zones uneven.
func (r *scalingRoll) resume(ctx context.Context) (suspended bool, err error) {
	s, err := suspensionOf(r.group)
	if err != nil {
		return false, err
	}
	if r.group.WarmPool() == (cloud.WarmPoolLimits{}) {
		if err := r.group.SetWarmPool(ctx, s.warmPool); err != nil {
			return false, err
		}
	}
	suspended = s.rebalancing && r.surge.added > 0 && r.roster.unbalanced()
	if s.rebalancing && !suspended {
		if err := r.group.SetRebalancing(ctx, true); err != nil {
			return false, err
		}
	}
	return suspended, suspension{rebalancing: suspended}.record(ctx, r.group)
}
