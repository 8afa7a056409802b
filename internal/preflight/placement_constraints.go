package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/eksflow/eksflow/workflows/api"
)

const (
	computeTypeKey = "eks.amazonaws.com/compute-type"
)

// constraints is what a pod requires of a node. It is read from the pod, since its template lacks what admission adds.
type constraints struct {
	selector    labels.Set
	affinity    *corev1.NodeSelector
	tolerations []corev1.Toleration
	// claims are named "namespace/name". They omit generic ephemeral volumes, which are recreated with the pod.
	claims []string
	// controller is the pod's direct controller.
	controller *metav1.OwnerReference
	// unfitForFargate is set if no profile can run it.
	unfitForFargate bool

	// nodeName and volumes are filled in from its template and its claims.
	nodeName string
	volumes  []*corev1.PersistentVolume
}

func constraintsOf(p *corev1.Pod) *constraints {
	n := &constraints{
		selector: p.Spec.NodeSelector, tolerations: p.Spec.Tolerations, controller: metav1.GetControllerOf(p),
		unfitForFargate: p.Annotations[computeTypeKey] == "ec2" || p.Spec.HostNetwork,
	}
	if affinity := p.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		n.affinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, volume := range p.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			n.claims = append(n.claims, p.Namespace+"/"+claim.ClaimName)
		}
		n.unfitForFargate = n.unfitForFargate || volume.HostPath != nil
	}
	return n
}

// key returns a string that is equal for equal constraints.
func (n *constraints) key() string {
	parts := []string{n.selector.String(), n.affinity.String(), n.nodeName}
	for _, toleration := range n.tolerations {
		parts = append(parts, toleration.String())
	}
	for _, pv := range n.volumes {
		parts = append(parts, pv.Name)
	}
	return fmt.Sprintf("%q", parts)
}

// requirements returns every node label requirement of the pod and its volumes, from all terms.
func (n *constraints) requirements() []corev1.NodeSelectorRequirement {
	all := termsOf(n.affinity)
	for _, key := range slices.Sorted(maps.Keys(n.selector)) {
		all = append(all, oneOf(key, n.selector[key]))
	}
	for _, pv := range n.volumes {
		all = append(all, termsOf(pv.Spec.NodeAffinity.Required)...)
	}
	return all
}

func termsOf(selector *corev1.NodeSelector) (all []corev1.NodeSelectorRequirement) {
	if selector != nil {
		for _, term := range selector.NodeSelectorTerms {
			all = append(all, term.MatchExpressions...)
		}
	}
	return all
}

func oneOf(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// selectorText formats a node selector like kubectl's --selector.
func selectorText(selector *corev1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			part := r.Key + " " + strings.ToLower(string(r.Operator))
			if len(r.Values) > 0 {
				part += " (" + strings.Join(r.Values, ",") + ")"
			}
			parts = append(parts, part)
		}
		terms = append(terms, strings.Join(parts, ", "))
	}
	return strings.Join(terms, " or ")
}

// withAffinity returns a volume with its zone as node affinity, or nil if any node can attach it. An in-tree volume
// may have its zone only as a label.
func withAffinity(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	if pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
		return pv
	}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones := pv.Labels[key]; zones != "" {
			zonal := *pv
			zonal.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{
				Required: allOf(oneOf(key, strings.Split(zones, "__")...)),
			}
			return &zonal
		}
	}
	return nil
}

func allOf(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}
}

// untoleratedTaint returns the first taint that keeps a new pod off a node.
func untoleratedTaint(taints []corev1.Taint, tolerations []corev1.Toleration) (corev1.Taint, bool) {
	forbids := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return scheduling.FindMatchingUntoleratedTaint(klog.Background(), taints, tolerations, forbids, true)
}

// isEvictedByTaint reports whether one of a group's new taints evicts a pod, at once or when its toleration expires.
func isEvictedByTaint(p *corev1.Pod, added []api.Taint) bool {
	taints := slices.DeleteFunc(taintsOf(added), func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectNoExecute
	})
	if len(taints) == 0 {
		return false
	}
	permanent := slices.DeleteFunc(slices.Clone(p.Spec.Tolerations), func(t corev1.Toleration) bool {
		return t.TolerationSeconds != nil
	})
	_, evicted := untoleratedTaint(taints, permanent)
	return evicted
}

var taintEffects = map[string]corev1.TaintEffect{
	"NO_SCHEDULE": corev1.TaintEffectNoSchedule, "NO_EXECUTE": corev1.TaintEffectNoExecute,
	"PREFER_NO_SCHEDULE": corev1.TaintEffectPreferNoSchedule,
}

// taintsOf turns a node group's taints into a node's.
func taintsOf(group []api.Taint) (taints []corev1.Taint) {
	for _, t := range group {
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: taintEffects[string(t.Effect)]})
	}
	return taints
}
