package cleanup

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
)

var (
	ingress         = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	gateway         = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	service         = schema.GroupKind{Kind: "Service"}
	binding         = schema.GroupKind{Group: "elbv2.k8s.aws", Kind: "TargetGroupBinding"}
	autoModeBinding = schema.GroupKind{Group: "eks.amazonaws.com", Kind: "TargetGroupBinding"}
)

// exposed lists the objects that bring traffic into the cluster, in waves, in the order of deletion. Services follow
// Gateways, whose controller would recreate them.
func (c *Cleaner) exposed(ctx context.Context) ([][]*kube.Object, error) {
	ingresses, err := c.list(ctx, nil, ingress, gateway)
	if err != nil {
		return nil, err
	}
	isLoadBalancer := func(object *kube.Object) bool { return field(object, "spec", "type") == "LoadBalancer" }
	services, err := c.list(ctx, isLoadBalancer, service)
	if err != nil {
		return nil, err
	}
	bindings, err := c.list(ctx, bindsOwnGroup, binding)
	if err != nil {
		return nil, err
	}
	return [][]*kube.Object{ingresses, services, bindings}, nil
}

// bindsOwnGroup is false of a TargetGroupBinding that the controller made, and deletes, for a load balancer of its own.
func bindsOwnGroup(object *kube.Object) bool {
	for label := range object.GetLabels() {
		if strings.HasSuffix(label, "/stack") || strings.HasSuffix(label, "/stack-name") {
			return false
		}
	}
	return true
}

// DeleteExposed deletes Ingresses, Gateways, LoadBalancer Services and TargetGroupBindings.
func (c *Cleaner) DeleteExposed(ctx context.Context) error {
	waves, err := c.exposed(ctx)
	if err != nil {
		return err
	}
	for _, wave := range waves {
		if err := c.remove(ctx, wave); err != nil {
			return err
		}
	}
	return nil
}

// CheckUnexposed halts if anything is exposed again.
func (c *Cleaner) CheckUnexposed(ctx context.Context) error {
	waves, err := c.exposed(ctx)
	if err != nil {
		return err
	}
	if recreated := slices.Concat(waves...); len(recreated) > 0 {
		return cameBack(recreated[0])
	}
	return nil
}

func (c *Cleaner) surveyExposed(ctx context.Context, inside *plan.Inside) error {
	waves, err := c.exposed(ctx)
	if err != nil {
		return err
	}
	objects := slices.Concat(waves...)
	for _, object := range objects {
		if object.GetLabels()[guard.SolverLabel] != "" {
			continue
		}
		exposed := plan.Exposed{Ref: manifest.RefOf(object), ProtectedBy: protectingAnnotation(object)}
		exposed.Deletes, err = c.kube.Deletions(ctx, object)
		if err != nil {
			return err
		}
		inside.Exposed = append(inside.Exposed, exposed)
		inside.DNS.Hosts = append(inside.DNS.Hosts, hostsOf(object)...)
		inside.DNS.Names = append(inside.DNS.Names, namesOf(object)...)
	}
	autoMode, err := c.list(ctx, bindsOwnGroup, autoModeBinding)
	if err != nil {
		return err
	}
	for _, object := range append(autoMode, objects...) {
		if group, _ := field(object, "spec", "targetGroupARN").(string); group != "" {
			reason := "another tool made it, and " + manifest.RefOf(object).String() + " filled it"
			inside.Used = append(inside.Used, plan.Staying(plan.TargetGroup, group, reason))
		}
	}
	return nil
}

var protection = regexp.MustCompile(`(?i)deletion_protection\.enabled\s*=\s*(true|t|1)\b`)

// protectingAnnotation returns the annotation, if any, under which the load balancer controller never finalizes.
func protectingAnnotation(object *kube.Object) string {
	for _, key := range []string{
		"service.beta.kubernetes.io/aws-load-balancer-attributes", "alb.ingress.kubernetes.io/load-balancer-attributes",
	} {
		if protection.MatchString(object.GetAnnotations()[key]) {
			return key
		}
	}
	return ""
}
