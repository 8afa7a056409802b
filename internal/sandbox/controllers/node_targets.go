package controllers

import (
	"context"
	"slices"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

// targetNodeSelector selects the nodes that the load balancer controller sends traffic to. It ignores cordons.
const targetNodeSelector = "!" + corev1.LabelNodeExcludeBalancers +
	",!alpha.service-controller.kubernetes.io/exclude-balancer," +
	"!node-role.kubernetes.io/master," + nodes.ComputeType + "!=fargate"

// setNodeTargets makes the cluster's nodes the targets of an instance-mode target group.
func (c Cluster) setNodeTargets(ctx context.Context, arn string) error {
	instances, err := c.listTargetInstances(ctx)
	if err != nil {
		return err
	}
	return c.Targets.Set(ctx, c.scope(), arn, instances)
}

// registerNodes makes the cluster's nodes the instances of a classic load balancer.
func (s *stack) registerNodes(ctx context.Context) error {
	wanted, err := s.listTargetInstances(ctx)
	if err != nil {
		return err
	}
	onlyIn := func(these, others []string) (instances []elbtypes.Instance) {
		for _, id := range these {
			if !slices.Contains(others, id) {
				instances = append(instances, elbtypes.Instance{InstanceId: &id})
			}
		}
		return instances
	}
	if added := onlyIn(wanted, s.instances); len(added) > 0 {
		in := &elb.RegisterInstancesWithLoadBalancerInput{LoadBalancerName: &s.name, Instances: added}
		if _, err := s.aws.elb.RegisterInstancesWithLoadBalancer(ctx, in); err != nil {
			return err
		}
	}
	if removed := onlyIn(s.instances, wanted); len(removed) > 0 {
		in := &elb.DeregisterInstancesFromLoadBalancerInput{LoadBalancerName: &s.name, Instances: removed}
		if _, err := s.aws.elb.DeregisterInstancesFromLoadBalancer(ctx, in); err != nil {
			return err
		}
	}
	s.instances = wanted
	return nil
}

// listTargetInstances returns the instance IDs of the nodes that may receive a load balancer's traffic.
func (c Cluster) listTargetInstances(ctx context.Context) ([]string, error) {
	list, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: targetNodeSelector})
	if err != nil {
		return nil, err
	}
	var instances []string
	for _, node := range list.Items {
		leaving := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == "ToBeDeletedByClusterAutoscaler"
		})
		if nodes.IsReady(node) && !leaving && node.Spec.ProviderID != "" {
			instances = append(instances, nodes.InstanceID(&node))
		}
	}
	return instances, nil
}

func (c Cluster) scope() awsapi.Scope { return awsapi.Scope{Account: c.Account, Region: c.Region} }

// syncNodeTargets keeps the nodes registered in the target group of an object in instance mode.
func (s *stack) syncNodeTargets(ctx context.Context, kind loadBalancedKind, o *object) error {
	if !s.bound {
		if err := s.setDeregistrationDelay(ctx, o.GetAnnotations()[kind.targetAttributes]); err != nil {
			return err
		}
		// The real controller works through its own binding. Here the binding has no effect, and is created only if
		// its CRD exists.
		binding := &object{Object: fields{
			"apiVersion": targetGroupBindings.GroupVersion().String(), "kind": "TargetGroupBinding",
			"metadata": fields{"name": s.name, "labels": fields{
				kind.stackTag + "-namespace": o.GetNamespace(), kind.stackTag + "-name": o.GetName(),
			}},
			"spec": fields{
				"targetGroupARN": s.targetGroup, "targetType": "instance",
				"serviceRef": fields{"name": o.GetName()},
			},
		}}
		bindings := s.Dynamic.Resource(targetGroupBindings).Namespace(o.GetNamespace())
		_, err := bindings.Create(ctx, binding, metav1.CreateOptions{})
		if ignoreStale(err) != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		s.bound = true
	}
	return s.setNodeTargets(ctx, s.targetGroup)
}

// setDeregistrationDelay applies the deregistration delay in an annotation's target group attributes, if there is one.
func (s *stack) setDeregistrationDelay(ctx context.Context, attributes string) error {
	for attribute := range strings.SplitSeq(attributes, ",") {
		if seconds, ok := strings.CutPrefix(strings.TrimSpace(attribute), targets.DelayAttribute+"="); ok {
			_, err := s.aws.elbv2.ModifyTargetGroupAttributes(ctx, &elbv2.ModifyTargetGroupAttributesInput{
				TargetGroupArn: &s.targetGroup,
				Attributes:     []elbv2types.TargetGroupAttribute{{Key: new(targets.DelayAttribute), Value: &seconds}},
			})
			return err
		}
	}
	return nil
}

// deleteBinding deletes the TargetGroupBinding that syncNodeTargets created.
func (s *stack) deleteBinding(ctx context.Context, namespace string) error {
	if !s.bound {
		return nil
	}
	return ignoreStale(s.Dynamic.Resource(targetGroupBindings).Namespace(namespace).
		Delete(ctx, s.name, metav1.DeleteOptions{}))
}
