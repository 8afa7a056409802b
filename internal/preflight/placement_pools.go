package preflight

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// withClassZones returns copies of the pools, each limited to the zones in which its EC2NodeClass has subnets.
func withClassZones(pools []nodePool, classes []nodeClass) []nodePool {
	pools = slices.Clone(pools)
	for _, class := range classes {
		var zones []string
		for _, subnet := range class.Status.Subnets {
			zones = append(zones, subnet.Zone)
		}
		for i, pool := range pools {
			if len(zones) > 0 && pool.usesClass(class) {
				nodeSpec := &pools[i].Spec.Template.Spec
				nodeSpec.Requirements = append(slices.Clone(nodeSpec.Requirements),
					oneOf(corev1.LabelTopologyZone, zones...))
			}
		}
	}
	return pools
}

// destination describes the nodes that the pool launches. It ignores startup taints, which are removed from each node.
func (p nodePool) destination(existing nodeSet) *destination {
	template := p.Spec.Template
	name := poolName(p.Name)
	d := &destination{
		name: name, source: name, taints: template.Spec.Taints, choices: slices.Clone(template.Spec.Requirements),
	}
	d.labels = labels.Merge(template.Metadata.Labels, labels.Set{
		"karpenter.sh/nodepool": p.Name, corev1.LabelHostname: unknownValue,
	})
	provider := "karpenter.k8s.aws/"
	if p.isAutoMode() {
		d.labels[computeTypeKey] = "auto"
		provider = "eks.amazonaws.com/instance-"
	}
	d.isFreeLabel = func(key string) bool {
		return isInstanceLabel(key) || strings.HasPrefix(key, "karpenter.sh/") || strings.HasPrefix(key, provider)
	}
	d.assumeFrom(existing, func(key string) bool {
		return d.isFreeLabel(key) ||
			slices.ContainsFunc(template.Spec.Requirements, func(r corev1.NodeSelectorRequirement) bool {
				return r.Key == key
			})
	})
	d.assumedTaints = nil

	for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, "nodes"} {
		if limit, limited := p.Spec.Limits[resource]; limited && limit.IsZero() {
			d.whyEmpty = "has a " + string(resource) + " limit of zero"
		}
	}
	if p.Spec.Replicas != nil && *p.Spec.Replicas == 0 {
		d.whyEmpty = "has zero replicas"
	}
	// If the pool's own nodes are replaced, the image and drift checks report this once instead of for each pod.
	if meta.IsStatusConditionFalse(p.Status.Conditions, "Ready") &&
		!slices.ContainsFunc(existing, func(n *node) bool { return n.replaced }) {
		d.whyEmpty = "is not Ready"
	}
	return d
}

// fargateDestination describes the first profile that selects a pod, or returns nil if none does.
func fargateDestination(profiles []api.FargateProfile, p pod) *destination {
	for _, profile := range profiles {
		if p.constraints.unfitForFargate || !plan.ProfileSelects(profile, p.namespace, p.labels) {
			continue
		}
		d := &destination{name: "Fargate profile " + profile.Name, isFreeLabel: isInstanceLabel, labels: labels.Set{
			computeTypeKey: "fargate", corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			corev1.LabelHostname: unknownValue,
		}}
		if len(p.constraints.volumes) > 0 {
			d.whyEmpty = "cannot attach its volume " + p.constraints.volumes[0].Name
		}
		return d
	}
	return nil
}
