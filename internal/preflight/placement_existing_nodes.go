package preflight

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// labelingDelay is how long DaemonSets and controllers may take to label a new node.
const labelingDelay = 5 * time.Minute

// nodeEdits is what a node's managedFields show about who set its labels and taints.
type nodeEdits struct {
	// byHand has the labels that were set with an interactive tool, and when.
	byHand        map[string]time.Time
	taintedByHand bool
	// byKubelet has the labels that its kubelet registered.
	byKubelet []string
}

// manualFieldManagers are the field manager prefixes of kubectl, k9s, Lens, browsers, curl and Terraform's single-node
// resources.
var manualFieldManagers = []string{"kubectl", "k9s", "node-fetch", "Mozilla", "Terraform", "curl"}

func editsOf(n *corev1.Node) nodeEdits {
	found := nodeEdits{byHand: map[string]time.Time{}}
	for _, entry := range n.ManagedFields {
		var fields struct {
			Metadata struct {
				Labels map[string]struct{} `json:"f:labels"`
			} `json:"f:metadata"`
			Spec struct {
				Taints *struct{} `json:"f:taints"`
			} `json:"f:spec"`
		}
		byHand := slices.ContainsFunc(manualFieldManagers, func(tool string) bool {
			return strings.HasPrefix(entry.Manager, tool)
		})
		if !byHand && entry.Manager != "kubelet" || entry.Subresource != "" || entry.FieldsV1 == nil ||
			entry.Time == nil ||
			json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for field := range fields.Metadata.Labels {
			if key := strings.TrimPrefix(field, "f:"); byHand {
				found.byHand[key] = entry.Time.Time
			} else {
				found.byKubelet = append(found.byKubelet, key)
			}
		}
		found.taintedByHand = found.taintedByHand || byHand && fields.Spec.Taints != nil
	}
	return found
}

// kubectlCommands returns the commands and environment values of a pod's containers that may run kubectl.
func kubectlCommands(pod corev1.PodSpec) (commands string) {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		words := strings.Join(slices.Concat([]string{c.Name, c.Image}, c.Command, c.Args), " ")
		if strings.Contains(words, "kubectl") || strings.Contains(words, "label") {
			commands += words + "\n"
			for _, variable := range c.Env {
				commands += variable.Value + "\n"
			}
		}
	}
	return commands
}

// nodeSet is the existing nodes of one group or pool. They show what user data, DaemonSets and controllers put on each
// node, which no configuration records.
type nodeSet []*node

// settled returns the nodes that are Ready and old enough to have been labelled. A condition that none meets is
// ignored.
func (nodes nodeSet) settled(now time.Time) nodeSet {
	for _, unsettled := range []func(*node) bool{
		func(n *node) bool { return !n.Ready },
		func(n *node) bool { return now.Sub(n.CreatedAt) < labelingDelay },
	} {
		if rest := slices.DeleteFunc(slices.Clone(nodes), unsettled); len(rest) > 0 {
			nodes = rest
		}
	}
	return nodes
}

// inheritedLabels returns the values of the labels that a new node will get too: those that automation put on every
// node. Hardware labels need only be on every node of one instance type.
func (nodes nodeSet) inheritedLabels() map[string][]string {
	byType := map[string]nodeSet{}
	for _, n := range nodes {
		instanceType := n.labels[corev1.LabelInstanceTypeStable]
		byType[instanceType] = append(byType[instanceType], n)
	}
	values := map[string][]string{}
	for _, sameType := range byType {
		for key := range sameType[0].labels {
			if slices.ContainsFunc(sameType, func(n *node) bool {
				return !n.labels.Has(key)
			}) || sameType.isLabelledByHand(key) {
				continue
			}
			for _, n := range sameType {
				value := n.labels[key]
				if value == n.Name || value != "" && (value == n.Instance || value == n.labels[corev1.LabelHostname]) {
					value = unknownValue
				}
				if !slices.Contains(values[key], value) {
					values[key] = append(values[key], value)
				}
			}
		}
	}
	return values
}

// isLabelledByHand reports whether a label was set manually on every node. kubectl counts as automation if a DaemonSet
// runs it, or if it labelled nodes of different ages soon after each started.
func (nodes nodeSet) isLabelledByHand(key string) bool {
	var first, last time.Time
	soonAfterStart := true
	for _, n := range nodes {
		at, byHand := n.edits.byHand[key]
		if !byHand || strings.Contains(n.daemonCommands, key) {
			return false
		}
		soonAfterStart = soonAfterStart && at.Sub(n.CreatedAt) < labelingDelay
		if first.IsZero() || n.CreatedAt.Before(first) {
			first = n.CreatedAt
		}
		if n.CreatedAt.After(last) {
			last = n.CreatedAt
		}
	}
	return !soonAfterStart || last.Sub(first) < 2*labelingDelay
}

// isKubeletLabel reports whether a kubelet set the label, from its user data.
func (nodes nodeSet) isKubeletLabel(key string) bool {
	return slices.ContainsFunc(nodes, func(n *node) bool { return slices.Contains(n.edits.byKubelet, key) })
}

// inheritedTaints returns the taints that every node has, unless one was tainted by hand.
func (nodes nodeSet) inheritedTaints() []corev1.Taint {
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n *node) bool { return n.edits.taintedByHand }) {
		return nil
	}
	return slices.DeleteFunc(permanentTaints(nodes[0].taints), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(nodes, func(n *node) bool { return !hasTaint(n.taints, taint) })
	})
}

func hasTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// permanentTaints drops the startup and node condition taints, which a controller removes.
func permanentTaints(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") ||
			strings.HasPrefix(t.Key, "node.cloudprovider.kubernetes.io/") ||
			strings.HasSuffix(t.Key, "not-ready") || t.Key == "karpenter.sh/unregistered"
	})
}

// assumeFrom gives a destination the labels and taints of existing nodes, except the labels that are known from
// elsewhere.
func (d *destination) assumeFrom(existing nodeSet, known func(key string) bool) {
	values := existing.inheritedLabels()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !known(canonicalLabel(key)) && key == canonicalLabel(key) && !d.labels.Has(key) {
			d.choices = append(d.choices, oneOf(key, values[key]...))
			d.assumedLabels = append(d.assumedLabels, key)
		}
	}
	d.assumedTaints = existing.inheritedTaints()
}

// valuesOf returns the distinct values of a label.
func (nodes nodeSet) valuesOf(key string) (values []string) {
	for _, n := range nodes {
		if value, has := n.labels[key]; has && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}
