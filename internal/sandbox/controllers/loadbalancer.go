package controllers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

const classicFinalizer = "service.kubernetes.io/load-balancer-cleanup"

// loadBalancedKind is a kind of object that gets a load balancer.
type loadBalancedKind struct {
	resource            resource
	finalizer, stackTag string
	// attributes is the annotation that lists the load balancer's attributes.
	attributes string
	// targetType and targetAttributes are the annotations that configure its target group.
	targetType, targetAttributes string
	// balancerType is empty for a classic load balancer.
	balancerType  elbv2types.LoadBalancerTypeEnum
	needsBalancer func(*object) bool
	status        func(hostname string) fields
}

var (
	services = resource{Version: "v1", Resource: "services"}

	controllerKinds = []loadBalancedKind{{
		resource: services, finalizer: "service.k8s.aws/resources", stackTag: "service.k8s.aws/stack",
		attributes:       "service.beta.kubernetes.io/aws-load-balancer-attributes",
		targetType:       "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type",
		targetAttributes: "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes",
		balancerType:     elbv2types.LoadBalancerTypeEnumNetwork, status: ingressStatus,
		needsBalancer: func(o *object) bool { return isLoadBalancerService(o) && !isClassic(o) },
	}, {
		resource:  resource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"},
		finalizer: "ingress.k8s.aws/resources", stackTag: "ingress.k8s.aws/stack",
		attributes:       "alb.ingress.kubernetes.io/load-balancer-attributes",
		targetType:       "alb.ingress.kubernetes.io/target-type",
		targetAttributes: "alb.ingress.kubernetes.io/target-group-attributes",
		balancerType:     elbv2types.LoadBalancerTypeEnumApplication, status: ingressStatus, needsBalancer: always,
	}, {
		resource:  resource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"},
		finalizer: "gateway.k8s.aws/alb", stackTag: "gateway.k8s.aws/stack",
		balancerType: elbv2types.LoadBalancerTypeEnumApplication, status: gatewayStatus, needsBalancer: always,
	}}

	classicKinds = []loadBalancedKind{{
		resource: services, finalizer: classicFinalizer, stackTag: "kubernetes.io/service-name", status: ingressStatus,
		needsBalancer: func(o *object) bool { return isLoadBalancerService(o) && isClassic(o) },
	}}
)

// hasDeletionProtection reports whether an object's annotation enables deletion protection.
func (k loadBalancedKind) hasDeletionProtection(o *object) bool {
	for attribute := range strings.SplitSeq(o.GetAnnotations()[k.attributes], ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(attribute), awsapi.DeletionProtection+"="); ok {
			enabled, _ := strconv.ParseBool(value)
			return enabled
		}
	}
	return false
}

func always(*object) bool { return true }

func isLoadBalancerService(o *object) bool { return nestedString(o, "spec", "type") == "LoadBalancer" }

func isClassic(o metav1.Object) bool {
	return o.GetAnnotations()["sandbox.eksflow.io/classic"] == "true"
}

func ingressStatus(hostname string) fields {
	return fields{"loadBalancer": fields{"ingress": []fields{{"hostname": hostname}}}}
}

func gatewayStatus(hostname string) fields {
	return fields{"addresses": []fields{{"type": "Hostname", "value": hostname}}}
}

// loadBalancerController is the AWS Load Balancer Controller, or the in-tree one.
type loadBalancerController struct {
	Cluster
	aws    *awsClients
	kinds  []loadBalancedKind
	stacks map[types.UID]*stack
	// targets holds the addresses that were last registered for each TargetGroupBinding.
	targets   map[types.UID][]string
	deletions deletionTimes
}

func newLoadBalancerController(c Cluster, kinds []loadBalancedKind) *loadBalancerController {
	return &loadBalancerController{
		Cluster: c, aws: newAWSClients(c), kinds: kinds,
		stacks: map[types.UID]*stack{}, targets: map[types.UID][]string{}, deletions: deletionTimes{},
	}
}

func (b *loadBalancerController) reconcileWithBindings(ctx context.Context) error {
	return errors.Join(b.reconcile(ctx), b.forEach(ctx, targetGroupBindings, func(o *object) error {
		return b.syncBinding(ctx, o)
	}))
}

func (b *loadBalancerController) reconcile(ctx context.Context) (err error) {
	for _, kind := range b.kinds {
		err = errors.Join(err, b.forEach(ctx, kind.resource, func(o *object) error {
			if kind.needsBalancer(o) && !isDeleting(o) {
				return b.ensureLoadBalancer(ctx, kind, o)
			}
			return b.deleteLoadBalancer(ctx, kind, o)
		}))
	}
	return err
}

func (b *loadBalancerController) ensureLoadBalancer(ctx context.Context, kind loadBalancedKind, o *object) error {
	s := b.stacks[o.GetUID()]
	if s == nil {
		if err := b.setFinalizer(ctx, kind.resource, o, kind.finalizer, true); err != nil {
			return err
		}
		id := strings.ReplaceAll(string(o.GetUID()), "-", "")
		s = &stack{
			Cluster: b.Cluster, aws: b.aws, balancerType: kind.balancerType, scheme: kind.schemeOf(o),
			tags: tags{kind.stackTag: o.GetNamespace() + "/" + o.GetName()},
		}
		if kind.balancerType == "" {
			s.name, s.tags[b.ownedTag()] = "a"+id[:31], "owned"
		} else {
			s.name = "k8s-" + id[:28]
			s.tags["elbv2.k8s.aws/cluster"] = b.Name
		}
		// As with --default-target-type=ip.
		s.targetType = elbv2types.TargetTypeEnumIp
		if o.GetAnnotations()[kind.targetType] == "instance" {
			s.targetType = elbv2types.TargetTypeEnumInstance
		}
		b.stacks[o.GetUID()] = s
	}
	if err := s.create(ctx); err != nil {
		return err
	}
	if s.targetType == elbv2types.TargetTypeEnumInstance {
		if err := s.syncNodeTargets(ctx, kind, o); err != nil {
			return err
		}
	}
	if err := s.setDeletionProtection(ctx, kind.hasDeletionProtection(o)); err != nil || s.statusWritten {
		return err
	}
	err := b.patch(ctx, kind.resource, o, fields{"status": kind.status(s.hostname)}, "status")
	s.statusWritten = err == nil
	return err
}

func (b *loadBalancerController) deleteLoadBalancer(ctx context.Context, kind loadBalancedKind, o *object) error {
	if !hasFinalizer(o, kind.finalizer) || b.deletions.track(o) < b.Delay() {
		return nil
	}
	// Only the annotation stops the real controller. If just the attribute is set, it clears that and deletes the load
	// balancer.
	if kind.hasDeletionProtection(o) {
		return fmt.Errorf("deletion_protection is enabled, cannot delete the %s: %s",
			strings.ToLower(o.GetKind()), o.GetName())
	}
	if s := b.stacks[o.GetUID()]; s != nil {
		if err := s.deleteBinding(ctx, o.GetNamespace()); err != nil {
			return err
		}
		if err := s.remove(ctx); err != nil {
			return err
		}
		delete(b.stacks, o.GetUID())
	}
	return b.setFinalizer(ctx, kind.resource, o, kind.finalizer, false)
}
