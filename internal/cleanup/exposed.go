package cleanup

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/spec"
)

func (c *Cleaner) exposed(ctx context.Context) (routes, services []*kube.Object, err error) {
	routes, err = c.list(ctx, nil, schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}, schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"})
	if err == nil {
		services, err = c.list(ctx, func(s *kube.Object) bool { return field(s, "spec", "type") == "LoadBalancer" }, schema.GroupKind{Kind: "Service"})
	}
	return routes, services, err
}

func hostsOf(object *kube.Object) (hosts []string) {
	for _, addresses := range []any{field(object, "status", "loadBalancer", "ingress"), field(object, "status", "addresses")} {
		list, _ := addresses.([]any)
		for _, member := range list {
			address := spec.Reshape[struct{ Hostname, Value string }](member)
			if host := cmp.Or(address.Hostname, address.Value); host != "" {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// Unexpose deletes Services last, since a Gateway's controller would make its Service again.
func (c *Cleaner) Unexpose(ctx context.Context) error {
	routes, services, err := c.exposed(ctx)
	switch {
	case err != nil:
		return err
	case len(routes) > 0:
		return c.remove(ctx, routes)
	}
	return c.remove(ctx, services)
}

// CheckUnexposed halts if anything is exposed again.
func (c *Cleaner) CheckUnexposed(ctx context.Context) error {
	routes, services, err := c.exposed(ctx)
	if back := slices.Concat(routes, services); err == nil && len(back) > 0 {
		return cameBack(back[0])
	}
	return err
}
