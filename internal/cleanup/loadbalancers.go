package cleanup

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	ingressKind         = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	gatewayKind         = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	serviceKind         = schema.GroupKind{Kind: "Service"}
	bindingKind         = schema.GroupKind{Group: "elbv2.k8s.aws", Kind: "TargetGroupBinding"}
	autoModeBindingKind = schema.GroupKind{Group: "eks.amazonaws.com", Kind: "TargetGroupBinding"}
)

// listLoadBalancerObjects lists the objects that bring traffic into the cluster, in waves, in the order of deletion.
// Services follow Gateways, whose controller would recreate them.
func (c *Cleaner) listLoadBalancerObjects(ctx context.Context) ([][]*kube.Object, error) {
	ingresses, err := c.list(ctx, nil, ingressKind, gatewayKind)
	if err != nil {
		return nil, err
	}
	isLoadBalancer := func(object *kube.Object) bool { return nestedField(object, "spec", "type") == "LoadBalancer" }
	services, err := c.list(ctx, isLoadBalancer, serviceKind)
	if err != nil {
		return nil, err
	}
	bindings, err := c.list(ctx, isUserBinding, bindingKind)
	if err != nil {
		return nil, err
	}
	return [][]*kube.Object{ingresses, services, bindings}, nil
}

// isUserBinding reports whether a TargetGroupBinding is a user's. The controller deletes those that it created for its
// own load balancers.
func isUserBinding(object *kube.Object) bool {
	for label := range object.GetLabels() {
		if strings.HasSuffix(label, "/stack") || strings.HasSuffix(label, "/stack-name") {
			return false
		}
	}
	return true
}

// DeleteLoadBalancers deletes Ingresses, Gateways, LoadBalancer Services and TargetGroupBindings.
func (c *Cleaner) DeleteLoadBalancers(ctx context.Context) error {
	waves, err := c.listLoadBalancerObjects(ctx)
	if err != nil {
		return err
	}
	for _, wave := range waves {
		if err := c.deleteObjects(ctx, wave); err != nil {
			return err
		}
	}
	return nil
}

// CheckLoadBalancersDeleted returns a permanent error if an Ingress, Gateway, LoadBalancer Service or
// TargetGroupBinding is back.
func (c *Cleaner) CheckLoadBalancersDeleted(ctx context.Context) error {
	waves, err := c.listLoadBalancerObjects(ctx)
	if err != nil {
		return err
	}
	if recreated := slices.Concat(waves...); len(recreated) > 0 {
		return recreatedError(recreated[0])
	}
	return nil
}

func (c *Cleaner) observeLoadBalancers(ctx context.Context, state *teardown.KubeState) error {
	waves, err := c.listLoadBalancerObjects(ctx)
	if err != nil {
		return err
	}
	objects := slices.Concat(waves...)
	for _, object := range objects {
		if object.GetLabels()[guard.SolverLabel] != "" {
			continue
		}
		exposed := teardown.LoadBalancerOwner{
			Ref: manifest.RefOf(object), ProtectedBy: deletionProtectionAnnotation(object),
		}
		exposed.Deletes, err = c.kube.Deletions(ctx, object)
		if err != nil {
			return err
		}
		state.LoadBalancerOwners = append(state.LoadBalancerOwners, exposed)
		state.DNS.Hosts = append(state.DNS.Hosts, loadBalancerHosts(object)...)
		state.DNS.Names = append(state.DNS.Names, requestedDNSNames(object)...)
	}
	autoMode, err := c.list(ctx, isUserBinding, autoModeBindingKind)
	if err != nil {
		return err
	}
	for _, object := range append(autoMode, objects...) {
		if group, _ := nestedField(object, "spec", "targetGroupARN").(string); group != "" {
			reason := "another tool created it, and " + manifest.RefOf(object).String() + " registered its targets"
			state.Referenced = append(state.Referenced, plan.NewIntendedSurvivor(api.AWSTargetGroup, group, reason))
		}
	}
	return nil
}

var deletionProtection = regexp.MustCompile(`(?i)deletion_protection\.enabled\s*=\s*(true|t|1)\b`)

// deletionProtectionAnnotation returns the annotation, if any, that turns on deletion protection for an object's load
// balancer. The controller never removes its finalizer while that is on.
func deletionProtectionAnnotation(object *kube.Object) string {
	for _, key := range []string{
		"service.beta.kubernetes.io/aws-load-balancer-attributes", "alb.ingress.kubernetes.io/load-balancer-attributes",
	} {
		if deletionProtection.MatchString(object.GetAnnotations()[key]) {
			return key
		}
	}
	return ""
}
