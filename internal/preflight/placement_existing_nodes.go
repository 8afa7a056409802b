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
const settleTime = 5 * time.Minute

// nodeEdits is what a node's managedFields show about who set its labels and taints.
type edits struct {
	// byHand has the labels that were set with an interactive tool, and when.
	byHand        map[string]time.Time
	taintedByHand bool
	// byKubelet has the labels that its kubelet registered.
	registered []string
}

// manualFieldManagers are the field manager prefixes of kubectl, k9s, Lens, browsers, curl and Terraform's single-node
// resources.
var handTools = []string{"kubectl", "k9s", "node-fetch", "Mozilla", "Terraform", "curl"}

func editsOf(n *corev1.Node) edits {
	found := edits{byHand: map[string]time.Time{}}
	for _, entry := range n.ManagedFields {
		var fields struct {
			Metadata struct {
				Labels map[string]struct{} `json:"f:labels"`
			} `json:"f:metadata"`
			Spec struct {
				Taints *struct{} `json:"f:taints"`
			} `json:"f:spec"`
		}
		byHand := slices.ContainsFunc(handTools, func(tool string) bool { return strings.HasPrefix(entry.Manager, tool) })
		if !byHand && entry.Manager != "kubelet" || entry.Subresource != "" || entry.FieldsV1 == nil || entry.Time == nil ||
			json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for field := range fields.Metadata.Labels {
			if key := strings.TrimPrefix(field, "f:"); byHand {
				found.byHand[key] = entry.Time.Time
			} else {
				found.registered = append(found.registered, key)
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
type peers []*node

// settled returns the nodes that are Ready and old enough to have been labelled. A condition that none meets is
// ignored.
func (ps peers) settled(now time.Time) peers {
	for _, unsettled := range []func(*node) bool{
		func(n *node) bool { return !n.Ready },
		func(n *node) bool { return now.Sub(n.CreatedAt) < settleTime },
	} {
		if rest := slices.DeleteFunc(slices.Clone(ps), unsettled); len(rest) > 0 {
			ps = rest
		}
	}
	return ps
}

// inheritedLabels returns the values of the labels that a new node will get too: those that automation put on every
// node. Hardware labels need only be on every node of one instance type.
func (ps peers) labels() map[string][]string {
	byType := map[string]peers{}
	for _, n := range ps {
		instanceType := n.labels[corev1.LabelInstanceTypeStable]
		byType[instanceType] = append(byType[instanceType], n)
	}
	values := map[string][]string{}
	for _, alike := range byType {
		for key := range alike[0].labels {
			if slices.ContainsFunc(alike, func(n *node) bool { return !n.labels.Has(key) }) || alike.labelledByHand(key) {
				continue
			}
			for _, n := range alike {
				value := n.labels[key]
				if value == n.Name || value != "" && (value == n.Instance || value == n.labels[corev1.LabelHostname]) {
					value = unseenValue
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
func (ps peers) labelledByHand(key string) bool {
	var first, last time.Time
	prompt := true
	for _, n := range ps {
		at, byHand := n.edits.byHand[key]
		if !byHand || strings.Contains(n.labeller, key) {
			return false
		}
		prompt = prompt && at.Sub(n.CreatedAt) < settleTime
		if first.IsZero() || n.CreatedAt.Before(first) {
			first = n.CreatedAt
		}
		if n.CreatedAt.After(last) {
			last = n.CreatedAt
		}
	}
	return !prompt || last.Sub(first) < 2*settleTime
}

// isKubeletLabel reports whether a kubelet set the label, from its user data.
func (ps peers) registeredWith(key string) bool {
	return slices.ContainsFunc(ps, func(n *node) bool { return slices.Contains(n.edits.registered, key) })
}

// inheritedTaints returns the taints that every node has, unless one was tainted by hand.
func (ps peers) taints() []corev1.Taint {
	if len(ps) == 0 || slices.ContainsFunc(ps, func(n *node) bool { return n.edits.taintedByHand }) {
		return nil
	}
	return slices.DeleteFunc(lasting(ps[0].taints), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(ps, func(n *node) bool { return !hasTaint(n.taints, taint) })
	})
}

func hasTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// permanentTaints drops the startup and node condition taints, which a controller removes.
func lasting(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasPrefix(t.Key, "node.cloudprovider.kubernetes.io/") ||
			strings.HasSuffix(t.Key, "not-ready") || t.Key == "karpenter.sh/unregistered"
	})
}

// assumeFrom gives a destination the labels and taints of existing nodes, except the labels that are known from
// elsewhere.
func (d *destination) presume(today peers, known func(key string) bool) {
	values := today.labels()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !known(canonical(key)) && key == canonical(key) && !d.labels.Has(key) {
			d.choices = append(d.choices, oneOf(key, values[key]...))
			d.presumed = append(d.presumed, key)
		}
	}
	d.presumedTaints = today.taints()
}
