package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// InDependencyOrder sorts each item after its dependencies, and otherwise keeps the given order. It ignores unknown
// names and tolerates cycles.
func InDependencyOrder[T any](items []T, nameAndNeeds func(T) (string, []string)) []T {
	byName := map[string][]int{}
	for i, item := range items {
		name, _ := nameAndNeeds(item)
		byName[name] = append(byName[name], i)
	}
	var ordered []T
	seen := make([]bool, len(items))
	var visit func(int)
	visit = func(i int) {
		if seen[i] {
			return
		}
		seen[i] = true
		_, needs := nameAndNeeds(items[i])
		for _, name := range needs {
			for _, needed := range byName[name] {
				visit(needed)
			}
		}
		ordered = append(ordered, items[i])
	}
	for i := range items {
		visit(i)
	}
	return ordered
}

// InRemovalOrder sorts each item before its dependencies.
func InRemovalOrder(records []InventoryItem) []InventoryItem {
	ordered := InDependencyOrder(records, func(r InventoryItem) (string, []string) { return r.Name, r.DependsOn })
	slices.Reverse(ordered)
	return ordered
}

// SortedUnique sorts items in place, and returns them without duplicates.
func SortedUnique[T ~string](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

// VPCCNI is the name of the Amazon VPC CNI add-on.
const VPCCNI = "vpc-cni"

// InUpdateOrder returns add-ons with the base ones first, and the others by name.
func InUpdateOrder(addons []Observed[api.Addon]) []Observed[api.Addon] {
	rank := map[string]int{}
	for i, name := range BaseAddons {
		rank[name] = i - len(BaseAddons)
	}
	return slices.SortedFunc(slices.Values(addons), func(a, b Observed[api.Addon]) int {
		return cmp.Or(cmp.Compare(rank[a.ID], rank[b.ID]), cmp.Compare(a.ID, b.ID))
	})
}

// BaseAddons are the add-ons that others rely on for their network, credentials or certificates, in the order of their
// updates.
var BaseAddons = []string{VPCCNI, "kube-proxy", "coredns", "eks-pod-identity-agent", "cert-manager"}

// IsVendorAddon reports whether an add-on is from AWS Marketplace, which names them vendor_product.
func IsVendorAddon(name string) bool { return strings.Contains(name, "_") }

// IsIndependentAddon reports whether an add-on is updated side by side with others.
func IsIndependentAddon(name string) bool {
	return !slices.Contains(BaseAddons, name) && !IsVendorAddon(name)
}
