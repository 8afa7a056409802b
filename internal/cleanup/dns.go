package cleanup

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

var routeKinds = []schema.GroupKind{
	{Group: gatewayKind.Group, Kind: "HTTPRoute"}, {Group: gatewayKind.Group, Kind: "GRPCRoute"},
	{Group: gatewayKind.Group, Kind: "TLSRoute"},
}

// requestedDNSNames returns the DNS names that an Ingress, a Service, a Gateway or a route asks for.
func requestedDNSNames(object *kube.Object) []string {
	var names []string
	for key, value := range object.GetAnnotations() {
		if strings.HasPrefix(key, "external-dns.") && strings.HasSuffix(key, "/hostname") {
			names = append(names, strings.Split(value, ",")...)
		}
	}
	hostnames, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "hostnames")
	return normalizeDNSNames(slices.Concat(names,
		stringsInList(object, "host", "spec", "rules"),
		stringsInList(object, "hostname", "spec", "listeners"), hostnames))
}

// loadBalancerHosts returns the DNS names of an object's load balancers.
func loadBalancerHosts(object *kube.Object) []string {
	return normalizeDNSNames(slices.Concat(
		stringsInList(object, "hostname", "status", "loadBalancer", "ingress"),
		stringsInList(object, "value", "status", "addresses")))
}

// stringsInList returns one string field of each item in the list at a path.
func stringsInList(object *kube.Object, key string, path ...string) (values []string) {
	items, _ := nestedField(object, path...).([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		if value, ok := fields[key].(string); ok {
			values = append(values, value)
		}
	}
	return values
}

func normalizeDNSNames(names []string) (normalized []string) {
	for _, name := range names {
		if name := teardown.NormalizeDNSName(name); name != "" {
			normalized = append(normalized, name)
		}
	}
	return normalized
}

// observeDNS adds the host names of routes, and the settings of each running external-dns.
func (c *Cleaner) observeDNS(ctx context.Context, deployments []appsv1.Deployment, dns *teardown.DNS) error {
	routes, err := c.list(ctx, nil, routeKinds...)
	if err != nil {
		return err
	}
	for _, route := range routes {
		dns.Names = append(dns.Names, requestedDNSNames(route)...)
	}
	for _, deployment := range deployments {
		if ptr.Deref(deployment.Spec.Replicas, 1) == 0 ||
			!runsProject(&deployment, deployment.Spec.Template, "external-dns") {
			continue
		}
		controller := parseExternalDNS(deployment.Spec.Template.Spec.Containers)
		controller.Name = "Deployment " + deployment.Namespace + "/" + deployment.Name
		dns.Controllers = append(dns.Controllers, controller)
	}
	dns.Names = slices.Compact(slices.Sorted(slices.Values(dns.Names)))
	return nil
}

// parseExternalDNS reads the settings of an external-dns pod, with external-dns's defaults for those that are not set.
func parseExternalDNS(containers []corev1.Container) teardown.DNSController {
	controller := teardown.DNSController{Interval: api.Duration(time.Minute), Policy: "sync"}
	for _, container := range containers {
		for _, value := range flagValues(container, "interval") {
			if interval, err := time.ParseDuration(value); err == nil {
				controller.Interval = api.Duration(interval)
			}
		}
		for _, value := range flagValues(container, "policy") {
			controller.Policy = value
		}
		for _, value := range flagValues(container, "domain-filter") {
			controller.Domains = append(controller.Domains, teardown.NormalizeDNSName(value))
		}
	}
	return controller
}

// flagValues returns the values of an external-dns flag: first from the environment, then from the arguments.
func flagValues(container corev1.Container, flag string) (values []string) {
	for _, variable := range container.Env {
		if variable.Name == "EXTERNAL_DNS_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) {
			values = append(values, strings.Fields(variable.Value)...)
		}
	}
	args := slices.Concat(container.Command, container.Args)
	for i, arg := range args {
		if value, found := strings.CutPrefix(arg, "--"+flag+"="); found && value != "" {
			values = append(values, value)
		} else if arg == "--"+flag && i+1 < len(args) {
			values = append(values, args[i+1])
		}
	}
	return values
}
