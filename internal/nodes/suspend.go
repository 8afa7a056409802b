package nodes

import (
	"context"
	"fmt"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// suspension is what a roll has turned off in an Auto Scaling group. It is saved in a tag before the change.
type suspension struct {
	rebalancing bool
	warmPool    aws.WarmPoolLimits
}

const suspensionFormat = "AZRebalance=%t warmPoolMin=%d warmPoolPrepared=%d"

// tag returns the value of the tag, which is empty if nothing is turned off.
func (s suspension) tag() string {
	if s == (suspension{}) {
		return ""
	}
	return fmt.Sprintf(suspensionFormat, s.rebalancing, s.warmPool.Min, s.warmPool.Prepared)
}

func readSuspension(group *aws.ScalingGroup) (s suspension, err error) {
	tag := group.Tag(observe.SuspendedTag)
	if tag == "" {
		return s, nil
	}
	_, err = fmt.Sscanf(tag, suspensionFormat, &s.rebalancing, &s.warmPool.Min, &s.warmPool.Prepared)
	if err != nil || s.tag() != tag {
		return s, problem.New(problem.Failed,
			"the tag %s on Auto Scaling group %s has been edited; check the group's suspended processes and warm "+
				"pool, and delete the tag",
			observe.SuspendedTag, awssdk.ToString(group.AutoScalingGroupName))
	}
	return s, nil
}

func (s suspension) save(ctx context.Context, group *aws.ScalingGroup) error {
	if s.tag() == group.Tag(observe.SuspendedTag) {
		return nil
	}
	return group.SetTag(ctx, observe.SuspendedTag, s.tag())
}

// SuspendGroup suspends an Auto Scaling group's AZRebalance, which would terminate nodes without draining them, and
// empties its warm pool, which has the old image.
func SuspendGroup(ctx context.Context, attempt *step.Attempt, name string) error {
	return attempt.Wait(ctx, func() error { return suspend(ctx, attempt, name) })
}

func suspend(ctx context.Context, attempt *step.Attempt, name string) error {
	group, err := attempt.AWS.ScalingGroup(ctx, name)
	if err != nil {
		return err
	}
	s, err := readSuspension(group)
	if err != nil {
		return err
	}
	var empty aws.WarmPoolLimits
	s.rebalancing = s.rebalancing ||
		group.IsRebalanceActive() && len(group.AvailabilityZones) > 1 && len(group.Instances) > 0
	if limits := group.WarmPool(); limits != empty {
		s.warmPool = limits
	}
	if err := s.save(ctx, group); err != nil {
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
	if left := int(awssdk.ToInt32(group.WarmPoolSize)); left > 0 {
		return problem.AwaitFewer("warm instances", left, "the warm pool of Auto Scaling group %s to empty", name)
	}
	return nil
}

// RestoreGroup undoes SuspendGroup, and ends a surge that has added nothing. It terminates no instance, and returns a
// description of what it leaves for a later run.
func RestoreGroup(ctx context.Context, attempt *step.Attempt, name string) (left []string, err error) {
	r := &roll{
		Attempt: attempt,
		update:  plan.VersionUpdate{Resource: api.Resource{Kind: api.ResourceScalingGroup, Name: name}},
	}
	r.group, err = attempt.AWS.ScalingGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	// Do not read nodes, so that this also works while the Kubernetes API is down.
	r.readState(nil)
	if s, ok := parseSurge(r.group.Tag(observe.SurgeTag), r.state); ok && s.added > 0 {
		r.surge = s
		if s.extra(r.state) == 0 {
			if err := r.saveSurge(ctx, s.ended()); err != nil {
				return nil, err
			}
		}
	}
	if r.surge.added > 0 {
		more := "one node"
		if extra := r.state.instancesFor(r.surge.extra(r.state)); extra > 1 {
			more = fmt.Sprintf("%d nodes", extra)
		}
		left = append(left,
			fmt.Sprintf("%s has %s more than its size, until a later run finishes its roll or rolls it back",
				r.update.Resource, more))
	}
	suspended, err := r.resume(ctx)
	if suspended {
		left = append(left,
			fmt.Sprintf("%s keeps AZRebalance suspended until then, since it would terminate a node undrained",
				r.update.Resource))
	}
	return left, err
}

// resume turns on what the roll turned off. AZRebalance stays suspended while a surge leaves the zones uneven, and
// resume reports whether it does.
func (r *roll) resume(ctx context.Context) (suspended bool, err error) {
	s, err := readSuspension(r.group)
	if err != nil {
		return false, err
	}
	if r.group.WarmPool() == (aws.WarmPoolLimits{}) {
		if err := r.group.SetWarmPool(ctx, s.warmPool); err != nil {
			return false, err
		}
	}
	suspended = s.rebalancing && r.surge.added > 0 && r.state.isUnbalanced()
	if s.rebalancing && !suspended {
		if err := r.group.SetRebalancing(ctx, true); err != nil {
			return false, err
		}
	}
	return suspended, suspension{rebalancing: suspended}.save(ctx, r.group)
}
