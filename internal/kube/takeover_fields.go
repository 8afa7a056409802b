package kube

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// removeFields removes from an object the fields in drop, but for those in keep or above one that is, as server-side
// apply does with what a manager no longer has. It reports whether there were any.
func removeFields(object map[string]any, drop, keep *fieldpath.Set) (removed bool) {
	for name, child := range object {
		element := fieldpath.PathElement{FieldName: &name}
		rest, goes, changed := removeWithin(child, element, drop, keep)
		if goes {
			delete(object, name)
		} else {
			object[name] = rest
		}
		removed = removed || changed
	}
	return removed
}

// removeWithin does the same for one child, and returns what is left of it.
func removeWithin(child any, element fieldpath.PathElement, drop, keep *fieldpath.Set) (rest any, goes, changed bool) {
	dropBelow, keepBelow := drop.WithPrefix(element), keep.WithPrefix(element)
	unowned := !keep.Members.Has(element) && keepBelow.Empty()
	switch typed := child.(type) {
	case map[string]any:
		// A map that is owned field by field may also hold what nobody owns, such as a default.
		if !dropBelow.Empty() && element.FieldName != nil {
			changed = removeFields(typed, dropBelow, keepBelow)
			return typed, unowned && len(typed) == 0, changed
		}
		if !unowned {
			return typed, false, removeFields(typed, dropBelow, keepBelow)
		}
	case []any:
		if !dropBelow.Empty() {
			members, changed := removeMembers(typed, dropBelow, keepBelow)
			return members, unowned && len(members) == 0, changed
		}
	}
	goes = unowned && drop.Members.Has(element)
	return child, goes, goes
}

func removeMembers(list []any, drop, keep *fieldpath.Set) (rest []any, removed bool) {
	var elements []fieldpath.PathElement
	collect := func(element fieldpath.PathElement) { elements = append(elements, element) }
	drop.Members.Iterate(collect)
	drop.Children.Iterate(collect)
	for _, member := range list {
		var goes, changed bool
		if i := slices.IndexFunc(elements, func(element fieldpath.PathElement) bool { return selects(element, member) }); i >= 0 {
			member, goes, changed = removeWithin(member, elements[i], drop, keep)
		}
		if !goes {
			rest = append(rest, member)
		}
		removed = removed || changed
	}
	return rest, removed
}

// selects is true if a list's member has the key or the value by which managedFields names one.
func selects(element fieldpath.PathElement, member any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(member))
	}
	fields, isMap := member.(map[string]any)
	return isMap && element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

// overlay lays over onto base, map by map. A list replaces a list.
func overlay(base, over map[string]any) {
	for name, child := range over {
		below, wasMap := base[name].(map[string]any)
		if above, isMap := child.(map[string]any); isMap && wasMap {
			overlay(below, above)
		} else if child != nil {
			base[name] = child
		}
	}
}
