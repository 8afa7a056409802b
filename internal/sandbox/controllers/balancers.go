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

// exposedKind is a kind of object that gets a load balancer.
type exposedKind struct {
	resource            resource
	finalizer, stackTag string
	// attributes is the annotation that lists the load balancer's attributes.
	attributes string
	// targetType and targetAttributes are the annotations that shape its target group.
	targetType, targetAttributes string
	// flavor is empty for a classic load balancer.
	flavor elbv2types.LoadBalancerTypeEnum
	wants  func(*object) bool
	status func(hostname string) fields
}

var (
	services = resource{Version: "v1", Resource: "services"}

	controllerKinds = []exposedKind{{
		resource: services, finalizer: "service.k8s.aws/resources", stackTag: "service.k8s.aws/stack",
		attributes:       "service.beta.kubernetes.io/aws-load-balancer-attributes",
		targetType:       "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type",
		targetAttributes: "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes",
		flavor:           elbv2types.LoadBalancerTypeEnumNetwork, status: ingressStatus,
		wants: func(o *object) bool { return isBalanced(o) && !isClassic(o) },
	}, {
		resource:  resource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"},
		finalizer: "ingress.k8s.aws/resources", stackTag: "ingress.k8s.aws/stack",
		attributes:       "alb.ingress.kubernetes.io/load-balancer-attributes",
		targetType:       "alb.ingress.kubernetes.io/target-type",
		targetAttributes: "alb.ingress.kubernetes.io/target-group-attributes",
		flavor:           elbv2types.LoadBalancerTypeEnumApplication, status: ingressStatus, wants: always,
	}, {
		resource:  resource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"},
		finalizer: "gateway.k8s.aws/alb", stackTag: "gateway.k8s.aws/stack",
		flavor: elbv2types.LoadBalancerTypeEnumApplication, status: gatewayStatus, wants: always,
	}}

	classicKinds = []exposedKind{{
		resource: services, finalizer: classicFinalizer, stackTag: "kubernetes.io/service-name", status: ingressStatus,
		wants: func(o *object) bool { return isBalanced(o) && isClassic(o) },
	}}
)

// protects says whether an object's annotation turns deletion protection on.
func (k exposedKind) protects(o *object) bool {
	for attribute := range strings.SplitSeq(o.GetAnnotations()[k.attributes], ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(attribute), awsapi.DeletionProtection+"="); ok {
			enabled, _ := strconv.ParseBool(value)
			return enabled
		}
	}
	return false
}

func always(*object) bool { return true }

func isBalanced(o *object) bool { return text(o, "spec", "type") == "LoadBalancer" }

func isClassic(o metav1.Object) bool {
	return o.GetAnnotations()["sandbox.eksflow.io/classic"] == "true"
}

func ingressStatus(hostname string) fields {
	return fields{"loadBalancer": fields{"ingress": []fields{{"hostname": hostname}}}}
}

func gatewayStatus(hostname string) fields {
	return fields{"addresses": []fields{{"type": "Hostname", "value": hostname}}}
}

// balancers is the AWS Load Balancer Controller, or the in-tree one.
type balancers struct {
	Cluster
	cloud  *cloud
	kinds  []exposedKind
	stacks map[types.UID]*stack
	// targets has the addresses that were last registered for each TargetGroupBinding.
	targets   map[types.UID][]string
	deletions deletions
}

func newBalancers(c Cluster, kinds []exposedKind) *balancers {
	return &balancers{
		Cluster: c, cloud: newCloud(c), kinds: kinds,
		stacks: map[types.UID]*stack{}, targets: map[types.UID][]string{}, deletions: deletions{},
	}
}

func (b *balancers) passWithBindings(ctx context.Context) error {
	return errors.Join(b.pass(ctx), b.each(ctx, targetGroupBindings, func(o *object) error { return b.bind(ctx, o) }))
}

func (b *balancers) pass(ctx context.Context) (err error) {
	for _, kind := range b.kinds {
		err = errors.Join(err, b.each(ctx, kind.resource, func(o *object) error {
			if kind.wants(o) && !deleting(o) {
				return b.expose(ctx, kind, o)
			}
			return b.withdraw(ctx, kind, o)
		}))
	}
	return err
}

func (b *balancers) expose(ctx context.Context, kind exposedKind, o *object) error {
	s := b.stacks[o.GetUID()]
	if s == nil {
		if err := b.setFinalizer(ctx, kind.resource, o, kind.finalizer, true); err != nil {
			return err
		}
		id := strings.ReplaceAll(string(o.GetUID()), "-", "")
		s = &stack{Cluster: b.Cluster, cloud: b.cloud, flavor: kind.flavor, tags: tags{kind.stackTag: o.GetNamespace() + "/" + o.GetName()}}
		if kind.flavor == "" {
			s.name, s.tags[b.ownedTag()] = "a"+id[:31], "owned"
		} else {
			s.name, s.tags["elbv2.k8s.aws/cluster"] = "k8s-"+id[:28], b.Name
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
		if err := s.serveFromNodes(ctx, kind, o); err != nil {
			return err
		}
	}
	if err := s.protect(ctx, kind.protects(o)); err != nil || s.published {
		return err
	}
	err := b.patch(ctx, kind.resource, o, fields{"status": kind.status(s.hostname)}, "status")
	s.published = err == nil
	return err
}

func (b *balancers) withdraw(ctx context.Context, kind exposedKind, o *object) error {
	if !hasFinalizer(o, kind.finalizer) || b.deletions.track(o) < b.Delay() {
		return nil
	}
	// Only the annotation stops the real controller. If the attribute alone is set, it turns that off and deletes.
	if kind.protects(o) {
		return fmt.Errorf("deletion_protection is enabled, cannot delete the %s: %s", strings.ToLower(o.GetKind()), o.GetName())
	}
	if s := b.stacks[o.GetUID()]; s != nil {
		if err := s.unbind(ctx, o.GetNamespace()); err != nil {
			return err
		}
		if err := s.remove(ctx); err != nil {
			return err
		}
		delete(b.stacks, o.GetUID())
	}
	return b.setFinalizer(ctx, kind.resource, o, kind.finalizer, false)
}
