package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// nodePool is what placement reads of a NodePool, Karpenter's or Auto Mode's.
type nodePool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Metadata struct {
				Labels map[string]string `json:"labels"`
			} `json:"metadata"`
			Spec struct {
				NodeClassRef struct {
					Group string `json:"group"`
					Name  string `json:"name"`
				} `json:"nodeClassRef"`
				Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
				Taints       []corev1.Taint                   `json:"taints"`
			} `json:"spec"`
		} `json:"template"`
		Limits corev1.ResourceList `json:"limits"`
		// Replicas is set in a static pool.
		Replicas *int64 `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type nodeClass struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Subnets []struct {
			Zone string `json:"zone"`
		} `json:"subnets"`
	} `json:"status"`
}

func poolName(pool string) string { return "NodePool " + pool }

// listServed returns nothing for a resource that the cluster does not have.
func listServed[T any](ctx context.Context, client *kube.Client, group, resource string) (all []T, err error) {
	var malformed error
	err = client.EachOfResource(ctx, schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, func(object *kube.Object) {
		var typed T
		malformed = cmp.Or(malformed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		all = append(all, typed)
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return all, cmp.Or(err, malformed)
}

// readPools returns the pools, each bound to the zones in which its node class has subnets.
func readPools(ctx context.Context, client *kube.Client) ([]nodePool, error) {
	pools, err := listServed[nodePool](ctx, client, "karpenter.sh", "nodepools")
	if err != nil || !slices.ContainsFunc(pools, func(p nodePool) bool { return !p.autoMode() }) {
		return pools, err
	}
	classes, err := listServed[nodeClass](ctx, client, "karpenter.k8s.aws", "ec2nodeclasses")
	for _, class := range classes {
		var zones []string
		for _, subnet := range class.Status.Subnets {
			zones = append(zones, subnet.Zone)
		}
		for i := range pools {
			if template := &pools[i].Spec.Template.Spec; len(zones) > 0 && !pools[i].autoMode() && template.NodeClassRef.Name == class.Name {
				template.Requirements = append(template.Requirements, oneOf(corev1.LabelTopologyZone, zones...))
			}
		}
	}
	return pools, err
}

func (p nodePool) autoMode() bool {
	return p.Spec.Template.Spec.NodeClassRef.Group == "eks.amazonaws.com"
}

// destination leaves out the pool's startup taints, which something takes off each node.
func (p nodePool) destination(today peers) *destination {
	template, name := p.Spec.Template, poolName(p.Name)
	d := &destination{name: name, source: name, taints: template.Spec.Taints, choices: slices.Clone(template.Spec.Requirements)}
	d.labels = labels.Merge(template.Metadata.Labels, labels.Set{"karpenter.sh/nodepool": p.Name, corev1.LabelHostname: unseenValue})
	provider := "karpenter.k8s.aws/"
	if p.autoMode() {
		d.labels[computeTypeKey], provider = "auto", "eks.amazonaws.com/instance-"
	}
	d.open = func(key string) bool {
		return chosenAtLaunch(key) || strings.HasPrefix(key, "karpenter.sh/") || strings.HasPrefix(key, provider)
	}
	d.presume(today, func(key string) bool {
		return d.open(key) || slices.ContainsFunc(template.Spec.Requirements, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
	})
	d.presumedTaints = nil

	for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, "nodes"} {
		if limit, limited := p.Spec.Limits[resource]; limited && limit.IsZero() {
			d.idle = "has a " + string(resource) + " limit of zero"
		}
	}
	if p.Spec.Replicas != nil && *p.Spec.Replicas == 0 {
		d.idle = "has zero replicas"
	}
	// Where the pool's own nodes are replaced, the checks of its images and its drift say so once for all its pods.
	if meta.IsStatusConditionFalse(p.Status.Conditions, "Ready") && !slices.ContainsFunc(today, func(n *node) bool { return n.replaced }) {
		d.idle = "is not Ready"
	}
	return d
}

// fargate returns where the profiles would run a pod, or nil if none selects it.
func fargate(profiles []spec.FargateProfile, p pod) *destination {
	for _, profile := range profiles {
		if p.needs.unfitForFargate || !plan.ProfileSelects(profile, p.namespace, p.labels) {
			continue
		}
		d := &destination{name: "Fargate profile " + profile.Name, open: chosenAtLaunch, labels: labels.Set{
			computeTypeKey: "fargate", corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelHostname: unseenValue,
		}}
		if len(p.needs.volumes) > 0 {
			d.idle = "cannot attach its volume " + p.needs.volumes[0].Name
		}
		return d
	}
	return nil
}
