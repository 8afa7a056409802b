package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"
)

// destination is somewhere that a pod may go: a node that stays, or the nodes that a group or a pool will launch.
type destination struct {
	// name is its group or pool, as shown in a finding.
	name string
	// node is its name if it is an existing node.
	node   string
	labels labels.Set
	taints []corev1.Taint

	// choices constrain the labels whose values are chosen at launch, such as the zone.
	choices []corev1.NodeSelectorRequirement
	// isFreeLabel reports whether a label may have any value that choices allow, or none.
	isFreeLabel func(key string) bool
	// assumedLabels are the labels in choices that are known only from existing nodes.
	assumedLabels []string
	// assumedTaints are on every existing node of the source group or pool, but in no readable configuration.
	assumedTaints []corev1.Taint
	source        string

	// whyEmpty says why it will have no node, if so.
	whyEmpty string
	// maxZones is how many nodes it will have, and so how many zones it can cover. Zero means no limit.
	maxZones int
}

// Placeholder label values: one that no pod can select, and an absent label.
const (
	unknownValue = "not-yet-known"
	noValue      = "\x00"
)

// maxCandidates bounds the combinations of label values that are tried for one destination.
const maxCandidates = 4096

// labelAliases maps each label that duplicates another to that label.
var labelAliases = map[string]string{
	"topology.ebs.csi.aws.com/zone":           corev1.LabelTopologyZone,
	"topology.ebs.csi.eks.amazonaws.com/zone": corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaZone:         corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion:       corev1.LabelTopologyRegion,
	corev1.LabelInstanceType:                  corev1.LabelInstanceTypeStable,
	"beta.kubernetes.io/arch":                 corev1.LabelArchStable,
	"beta.kubernetes.io/os":                   corev1.LabelOSStable,
}

func canonicalLabel(key string) string { return cmp.Or(labelAliases[key], key) }

// progress is how far a pod gets through the scheduler's filters.
type progress int

const (
	failsSelector progress = iota
	failsAffinity
	failsVolume
	failsTaint
	lacksNodes
	// fitsSomeZones is a fit in only some zones of a group that has too few nodes to cover them all.
	fitsSomeZones
	fits
)

// fit is how well a pod fits a destination at best.
type fit struct {
	progress
	destination *destination
	// why follows the destination's name in a message, if the pod does not fit.
	why string
	// zone is one in which it fits.
	zone string
	// undecided is set if there were too many combinations of labels to try.
	undecided bool
}

// fit tries each node that the destination could have, varying only the labels that the pod selects on. from names the
// group or pool that the pod runs in now.
func (d *destination) fit(n *constraints, from string) fit {
	candidates, complete := d.candidates(n.requirements())
	if !complete {
		return fit{progress: fits, destination: d, undecided: true}
	}
	taints := d.taints
	// A pod that already runs there would tolerate the assumed taints if new nodes really got them.
	if from != d.source {
		taints = slices.Concat(taints, d.assumedTaints)
	}
	best := fit{progress: -1}
	zones := map[string]bool{}
	for _, candidate := range candidates {
		f := n.fit(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(d.node, unknownValue), Labels: candidate}},
			taints)
		f.zone = candidate[corev1.LabelTopologyZone]
		zones[f.zone] = zones[f.zone] || f.progress == fits
		if f.progress > best.progress {
			best = f
		}
	}
	best.destination = d
	switch {
	case len(candidates) == 0:
		best.progress = failsSelector
		best.why = "has requirements that no node meets"
	case best.progress == fits && d.whyEmpty != "":
		best.progress = lacksNodes
		best.why = d.whyEmpty
	case best.progress == fits && d.maxZones > 0 && len(zones)-countTrue(zones) >= d.maxZones:
		best.progress = fitsSomeZones
	}
	return best
}

func countTrue(set map[string]bool) (n int) {
	for _, member := range set {
		if member {
			n++
		}
	}
	return n
}

// fit applies the scheduler's filters for node name, node affinity, volume binding and taints.
func (n *constraints) fit(node *corev1.Node, taints []corev1.Taint) fit {
	if n.nodeName != "" && n.nodeName != node.Name {
		return fit{progress: failsSelector, why: "lacks the node " + n.nodeName + ", which its template names"}
	}
	// A selector that does not parse matches no node, for the scheduler too.
	if matches, _ := nodeaffinity.NewRequiredNodeAffinity(n.selector, nil).Match(node); !matches {
		unmet := maps.Clone(n.selector)
		maps.DeleteFunc(unmet, func(key, value string) bool {
			return labels.Set(node.Labels).Has(key) && node.Labels[key] == value
		})
		return fit{progress: failsSelector, why: "will not match its node selector " + unmet.String()}
	}
	if n.affinity != nil {
		if matches, _ := nodeaffinity.NewLazyErrorNodeSelector(n.affinity).Match(node); !matches {
			return fit{progress: failsAffinity, why: "will not match its node affinity " + selectorText(n.affinity)}
		}
	}
	for _, pv := range n.volumes {
		if volume.CheckNodeAffinity(pv, node.Labels) != nil {
			why := fmt.Sprintf("will have no node for its volume %s, which needs %s", pv.Name,
				selectorText(pv.Spec.NodeAffinity.Required))
			return fit{progress: failsVolume, why: why}
		}
	}
	if taint, found := untoleratedTaint(taints, n.tolerations); found {
		return fit{progress: failsTaint, why: "has the taint " + taint.ToString() + ", which it does not tolerate"}
	}
	return fit{progress: fits}
}

// candidates returns each combination of values that the destination could give the labels that a pod selects on.
// complete is false if there are too many.
func (d *destination) candidates(required []corev1.NodeSelectorRequirement) (all []labels.Set, complete bool) {
	byKey := map[string][]corev1.NodeSelectorRequirement{}
	for _, r := range required {
		byKey[canonicalLabel(r.Key)] = append(byKey[canonicalLabel(r.Key)], r)
	}
	all = []labels.Set{{}}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values := d.possibleValues(key, byKey[key])
		if len(all)*len(values) > maxCandidates {
			return nil, false
		}
		var longer []labels.Set
		for _, partial := range all {
			for _, value := range values {
				candidate := maps.Clone(partial)
				if value != noValue {
					candidate[key] = value
					for _, r := range byKey[key] {
						candidate[r.Key] = value
					}
				}
				longer = append(longer, candidate)
			}
		}
		all = longer
	}
	return all, true
}

// possibleValues returns a sample of a label's possible values, large enough to satisfy any requirement that can be
// satisfied.
func (d *destination) possibleValues(key string, required []corev1.NodeSelectorRequirement) []string {
	if value, fixed := d.labels[key]; fixed {
		return []string{value}
	}
	var bounds []corev1.NodeSelectorRequirement
	for _, choice := range d.choices {
		choice.Key = canonicalLabel(choice.Key)
		if choice.Key == key {
			bounds = append(bounds, choice)
		}
	}
	if len(bounds) == 0 && (d.isFreeLabel == nil || !d.isFreeLabel(key)) {
		return []string{noValue}
	}
	values := []string{noValue, unknownValue}
	for _, r := range slices.Concat(required, bounds) {
		for _, value := range r.Values {
			values = append(values, value)
			number, err := strconv.Atoi(value)
			if err == nil && (r.Operator == corev1.NodeSelectorOpGt || r.Operator == corev1.NodeSelectorOpLt) {
				values = append(values, strconv.Itoa(number-1), strconv.Itoa(number+1))
			}
		}
	}
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), func(value string) bool { return !allows(bounds, key, value) })
}

// allows reports whether a label value satisfies all the bounds. It ignores one that the scheduler cannot parse, such
// as one with a Karpenter-only operator.
func allows(bounds []corev1.NodeSelectorRequirement, key, value string) bool {
	node := &corev1.Node{}
	if value != noValue {
		node.Labels = map[string]string{key: value}
	}
	return !slices.ContainsFunc(bounds, func(bound corev1.NodeSelectorRequirement) bool {
		matches, err := nodeaffinity.NewLazyErrorNodeSelector(allOf(bound)).Match(node)
		return !matches && err == nil
	})
}
