package nodes

import (
	"context"
	"slices"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
)

// controllerDelay is how long a load balancer controller gets to react to a node. EKS's own roll waits as long. The
// whole delay is spent only for a target that no controller manages, or if the worker may not read targets.
const controllerDelay = time.Minute

// waitForTargets polls the VPC's load balancers until awaited returns "" for each. One that has passed
// is not read again.
func waitForTargets(ctx context.Context, attempt *step.Attempt, awaited func(aws.TargetSet) string) error {
	cluster, err := attempt.Describe(ctx)
	if err != nil || cluster.ResourcesVpcConfig == nil {
		return err
	}
	sets, err := attempt.AWS.TargetSets(ctx, awssdk.ToString(cluster.ResourcesVpcConfig.VpcId))
	if err != nil {
		return err
	}
	passed := func(set aws.TargetSet) bool { return awaited(set) == "" }
	sets = slices.DeleteFunc(sets, passed)
	return attempt.Wait(ctx, func() error {
		fresh, err := attempt.AWS.RefreshTargets(ctx, sets)
		if err != nil {
			return err
		}
		sets = slices.DeleteFunc(fresh, passed)
		if len(sets) == 0 {
			return nil
		}
		return problem.AwaitFewer("load balancers", len(sets), "%s", awaited(sets[0]))
	})
}

// waitForOtherTargets waits while some instances are a load balancer's only healthy targets and another is about to
// take traffic.
func waitForOtherTargets(ctx context.Context, attempt *step.Attempt, instances []string) error {
	err := waitForTargets(ctx, attempt, func(set aws.TargetSet) string {
		if lacksOtherTarget(set, instances, attempt.Elapsed()) {
			return "another healthy target than " + text.JoinFirst(instances, 3) + " in " + set.String()
		}
		return ""
	})
	if aws.IsDenied(err) {
		return nil
	}
	return err
}

// lacksOtherTarget reports whether it is worth waiting for another healthy target. It is not if the others are
// unhealthy, as nodes without a local pod are, because only the drain can change that.
func lacksOtherTarget(set aws.TargetSet, instances []string, waited time.Duration) bool {
	leaving, others := map[types.TargetHealthStateEnum]bool{}, map[types.TargetHealthStateEnum]bool{}
	for id, state := range set.States {
		if slices.Contains(instances, id) {
			leaving[state] = true
		} else if !isDraining(state) {
			others[state] = true
		}
	}
	if !leaving[types.TargetHealthStateEnumHealthy] || others[types.TargetHealthStateEnumHealthy] {
		return false
	}
	return others[types.TargetHealthStateEnumInitial] || len(others) == 0 && waited < controllerDelay
}

// waitForDeregistration waits for instances to leave every load balancer except the ignored ones.
func waitForDeregistration(ctx context.Context, attempt *step.Attempt, instances, ignored []string) error {
	err := waitForTargets(ctx, attempt, func(set aws.TargetSet) string {
		for _, instance := range instances {
			if isDeregistering(set, instance, attempt.Elapsed()) && !slices.Contains(ignored, set.ID) {
				return "instance " + instance + " to be deregistered from " + set.String()
			}
		}
		return ""
	})
	if !aws.IsDenied(err) {
		return err
	}
	return attempt.Wait(ctx, func() error {
		if attempt.Elapsed() < controllerDelay {
			return problem.Await(
				"a minute, for load balancers to deregister the old nodes; the worker may not read their targets")
		}
		return nil
	})
}

// isDeregistering reports whether a target is draining, or its controller may still deregister it.
func isDeregistering(set aws.TargetSet, instance string, waited time.Duration) bool {
	state, registered := set.States[instance]
	return isDraining(state) || registered && waited < controllerDelay
}

func isDraining(state types.TargetHealthStateEnum) bool {
	return state == types.TargetHealthStateEnumDraining || state == types.TargetHealthStateEnumUnhealthyDraining
}
