package controllers

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksflow/eksflow/internal/sandbox/images"
)

var minorInName = regexp.MustCompile(`\b1\.\d\d\b`)

// imageTerm is an item of an EC2NodeClass's amiSelectorTerms.
type imageTerm struct {
	Alias string            `json:"alias"`
	ID    string            `json:"id"`
	Name  string            `json:"name"`
	Tags  map[string]string `json:"tags"`
}

// budget is an item of a NodePool's disruption budgets.
type budget struct {
	Nodes    string   `json:"nodes"`
	Schedule string   `json:"schedule"`
	Reasons  []string `json:"reasons"`
}

// items reads a list. It leaves out what the real CRD would have refused.
func items[T any](o *object, path ...string) (out []T) {
	list, _ := field(o, path...).([]any)
	for _, raw := range list {
		var item T
		if content, ok := raw.(fields); ok && runtime.DefaultUnstructuredConverter.FromUnstructured(content, &item) == nil {
			out = append(out, item)
		}
	}
	return out
}

// versionFor is the minor that a pool's new nodes get: the cluster's, unless its class pins an image.
func (k *karpenter) versionFor(pool *object, classes []object) string {
	name := text(pool, "spec", "template", "spec", "nodeClassRef", "name")
	at := slices.IndexFunc(classes, func(class object) bool { return class.GetName() == name })
	if at < 0 {
		return k.Version()
	}
	terms := items[imageTerm](&classes[at], "spec", "amiSelectorTerms")
	if len(terms) == 0 || terms[0].Alias != "" {
		return k.Version()
	}
	image, _ := images.Find(terms[0].ID)
	// An image that does not tell keeps the minor that the cluster had when it was first pinned.
	pin := fmt.Sprint(terms)
	k.pins[pin] = cmp.Or(k.pins[pin], image.Kubernetes, minorInName.FindString(terms[0].Name), k.Version())
	return k.pins[pin]
}

// frozen says whether a budget keeps a pool's drifted nodes at all times.
func frozen(pool *object) bool {
	return slices.ContainsFunc(items[budget](pool, "spec", "disruption", "budgets"), func(b budget) bool {
		return (b.Nodes == "0" || b.Nodes == "0%") && b.Schedule == "" && (len(b.Reasons) == 0 || slices.Contains(b.Reasons, "Drifted"))
	})
}

// drifted returns the claim to replace next, if any, and whether every claim has its Node.
func (k *karpenter) drifted(claims []*object, version string) (next *object, allJoined bool) {
	allJoined = true
	for _, claim := range claims {
		switch m := k.machines[claim.GetUID()]; {
		case m == nil || !m.published:
			allJoined = false
		case m.version != version && next == nil:
			next = claim
		}
	}
	return next, allJoined
}
