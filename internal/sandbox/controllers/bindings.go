package controllers

import (
	"context"
	"slices"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const bindingFinalizer = "elbv2.k8s.aws/resources"

var targetGroupBindings = resource{Group: "elbv2.k8s.aws", Version: "v1beta1", Resource: "targetgroupbindings"}

// syncBinding keeps a Service's ready pods, or the nodes, registered in a target group until the binding is deleted.
func (b *loadBalancerController) syncBinding(ctx context.Context, binding *object) error {
	arn := nestedString(binding, "spec", "targetGroupARN")
	toNodes := nestedString(binding, "spec", "targetType") == "instance"
	if isDeleting(binding) {
		if !hasFinalizer(binding, bindingFinalizer) || b.deletions.track(binding) < b.Delay() {
			return nil
		}
		err := ensureDeleted(&arn, func() error {
			if toNodes {
				return b.Targets.Set(ctx, b.scope(), arn, nil)
			}
			return b.setTargets(ctx, arn, nil)
		})
		if err != nil {
			return err
		}
		return b.setFinalizer(ctx, targetGroupBindings, binding, bindingFinalizer, false)
	}
	if err := b.setFinalizer(ctx, targetGroupBindings, binding, bindingFinalizer, true); err != nil {
		return err
	}
	if toNodes {
		return b.setNodeTargets(ctx, arn)
	}
	addresses, err := b.listReadyAddresses(ctx, binding.GetNamespace(),
		nestedString(binding, "spec", "serviceRef", "name"))
	if err != nil || slices.Equal(addresses, b.targets[binding.GetUID()]) {
		return err
	}
	if err := b.setTargets(ctx, arn, addresses); err != nil {
		return err
	}
	b.targets[binding.GetUID()] = addresses
	return nil
}

func (c Cluster) listReadyAddresses(ctx context.Context, namespace, service string) (addresses []string, err error) {
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service}
	list, err := c.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || *ready {
				addresses = append(addresses, endpoint.Addresses...)
			}
		}
	}
	slices.Sort(addresses)
	return addresses, nil
}

// setTargets makes the addresses a group's only targets. Like the real controller by default, it also deregisters
// targets that something else registered.
func (b *loadBalancerController) setTargets(ctx context.Context, arn string, addresses []string) error {
	api := b.aws.elbv2
	health, err := api.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &arn})
	if err != nil {
		return err
	}
	var stale, wanted []elbv2types.TargetDescription
	for _, description := range health.TargetHealthDescriptions {
		if !slices.Contains(addresses, *description.Target.Id) {
			stale = append(stale, *description.Target)
		}
	}
	for _, address := range addresses {
		wanted = append(wanted, elbv2types.TargetDescription{Id: &address})
	}
	if len(stale) > 0 {
		if _, err := api.DeregisterTargets(ctx,
			&elbv2.DeregisterTargetsInput{TargetGroupArn: &arn, Targets: stale}); err != nil {
			return err
		}
	}
	if len(wanted) > 0 {
		_, err = api.RegisterTargets(ctx, &elbv2.RegisterTargetsInput{TargetGroupArn: &arn, Targets: wanted})
	}
	return err
}
