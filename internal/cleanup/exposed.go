package cleanup

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

var (
	ingress         = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	gateway         = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	service         = schema.GroupKind{Kind: "Service"}
	binding         = schema.GroupKind{Group: "elbv2.k8s.aws", Kind: "TargetGroupBinding"}
	autoModeBinding = schema.GroupKind{Group: "eks.amazonaws.com", Kind: "TargetGroupBinding"}
)

// exposed returns what brings traffic into the cluster, in the order of deletion.
// Services follow Gateways, whose controller would make them again.
func (c *Cleaner) exposed(ctx context.Context) (waves [3][]*kube.Object, err error) {
	if waves[0], err = c.list(ctx, nil, ingress, gateway); err != nil {
		return waves, err
	}
	balanced := func(s *kube.Object) bool { return field(s, "spec", "type") == "LoadBalancer" }
	if waves[1], err = c.list(ctx, balanced, service); err != nil {
		return waves, err
	}
	waves[2], err = c.list(ctx, bindsOwnGroup, binding)
	return waves, err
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
	for i := 0; i < len(waves) && err == nil; i++ {
		err = c.remove(ctx, waves[i])
	}
	return err
}

// CheckUnexposed halts if anything is exposed again.
func (c *Cleaner) CheckUnexposed(ctx context.Context) error {
	waves, err := c.exposed(ctx)
	if back := slices.Concat(waves[:]...); err == nil && len(back) > 0 {
		return cameBack(back[0])
	}
	return err
}

func (c *Cleaner) surveyExposed(ctx context.Context, inside *plan.Inside) error {
	waves, err := c.exposed(ctx)
	if err != nil {
		return err
	}
	for _, object := range slices.Concat(waves[:]...) {
		if object.GetLabels()[guard.SolverLabel] != "" {
			continue
		}
		exposed := plan.Exposed{Ref: manifest.RefOf(object), ProtectedBy: protectingAnnotation(object)}
		if exposed.Deletes, err = c.kube.Deletions(ctx, object); err != nil {
			return err
		}
		inside.Exposed = append(inside.Exposed, exposed)
		inside.DNS.Hosts = append(inside.DNS.Hosts, hostsOf(object)...)
		inside.DNS.Names = append(inside.DNS.Names, namesOf(object)...)
	}
	autoMode, err := c.list(ctx, bindsOwnGroup, autoModeBinding)
	for _, object := range append(autoMode, waves[2]...) {
		if group, _ := field(object, "spec", "targetGroupARN").(string); group != "" {
			reason := "another tool made it, and " + manifest.RefOf(object).String() + " filled it"
			inside.Used = append(inside.Used, plan.Staying(plan.TargetGroup, group, reason))
		}
	}
	return err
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

// hostsOf returns the DNS names of an object's load balancers.
func hostsOf(object *kube.Object) (hosts []string) {
	for _, addresses := range []any{field(object, "status", "loadBalancer", "ingress"), field(object, "status", "addresses")} {
		for _, address := range spec.Reshape[[]struct{ Hostname, Value string }](addresses) {
			if host := cmp.Or(address.Hostname, address.Value); host != "" {
				hosts = append(hosts, plan.DNSName(host))
			}
		}
	}
	return hosts
}
