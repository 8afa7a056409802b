package activities

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/problem"
)

// controllerDelay is how long a load balancer controller is given to act on a node. EKS's own roll waits as long.
// It is waited out only for a target that no controller manages, or where the worker may not read targets.
const controllerDelay = time.Minute

// awaitTargets polls the VPC's load balancers until nothing is awaited of any. One that has passed is not read again.
func (t *attempt) awaitTargets(ctx context.Context, awaited func(cloud.TargetSet) string) error {
	cluster, err := t.Describe(ctx)
	if err != nil || cluster.ResourcesVpcConfig == nil {
		return err
	}
	sets, err := t.AWS.TargetSets(ctx, aws.ToString(cluster.ResourcesVpcConfig.VpcId))
	if err != nil {
		return err
	}
	passed := func(set cloud.TargetSet) bool { return awaited(set) == "" }
	sets = slices.DeleteFunc(sets, passed)
	return t.await(ctx, func() error {
		fresh, err := t.AWS.RefreshTargets(ctx, sets)
		if err != nil {
			return err
		}
		if sets = slices.DeleteFunc(fresh, passed); len(sets) == 0 {
			return nil
		}
		return problem.AwaitFewer("load balancers", len(sets), "%s", awaited(sets[0]))
	})
}

// awaitOtherTargets returns when no load balancer depends on one instance while another is about to take traffic.
func (t *attempt) awaitOtherTargets(ctx context.Context, instance string) error {
	err := t.awaitTargets(ctx, func(set cloud.TargetSet) string {
		if lacksOtherTarget(set, instance, time.Since(t.began)) {
			return "another healthy target than " + instance + " in " + set.String()
		}
		return ""
	})
	if cloud.IsDenied(err) {
		return nil
	}
	return err
}

// lacksOtherTarget is false where the others are unhealthy, as nodes without a local pod are: only the drain changes that.
func lacksOtherTarget(set cloud.TargetSet, instance string, waited time.Duration) bool {
	others := map[types.TargetHealthStateEnum]bool{}
	for id, state := range set.States {
		if id != instance && !isDraining(state) {
			others[state] = true
		}
	}
	if set.States[instance] != types.TargetHealthStateEnumHealthy || others[types.TargetHealthStateEnumHealthy] {
		return false
	}
	return others[types.TargetHealthStateEnumInitial] || len(others) == 0 && waited < controllerDelay
}

// awaitDeregistration returns when some instances have left all load balancers but those to be ignored.
func (t *attempt) awaitDeregistration(ctx context.Context, instances, ignored []string) error {
	err := t.awaitTargets(ctx, func(set cloud.TargetSet) string {
		for _, instance := range instances {
			if isLeaving(set, instance, time.Since(t.began)) && !slices.Contains(ignored, set.ID) {
				return "instance " + instance + " to be deregistered from " + set.String()
			}
		}
		return ""
	})
	if !cloud.IsDenied(err) {
		return err
	}
	return t.await(ctx, func() error {
		if time.Since(t.began) < controllerDelay {
			return problem.Await("a minute, for load balancers to deregister the old nodes; the worker may not read their targets")
		}
		return nil
	})
}

// isLeaving is true of a target that is draining, or that its controller may yet deregister.
func isLeaving(set cloud.TargetSet, instance string, waited time.Duration) bool {
	state, registered := set.States[instance]
	return isDraining(state) || registered && waited < controllerDelay
}

func isDraining(state types.TargetHealthStateEnum) bool {
	return state == types.TargetHealthStateEnumDraining || state == types.TargetHealthStateEnumUnhealthyDraining
}
