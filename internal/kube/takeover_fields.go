package kube

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// removeFields removes the fields in drop from an object, except those in keep and their parents, as server-side apply
// does with fields that a manager has dropped. It reports whether it removed any.
func removeFields(object map[string]any, drop, keep *fieldpath.Set) (removed bool) {
	for name, child := range object {
		element := fieldpath.PathElement{FieldName: &name}
		rest, remove, changed := removeWithin(child, element, drop, keep)
		if remove {
			delete(object, name)
		} else {
			object[name] = rest
		}
		removed = removed || changed
	}
	return removed
}

// removeWithin applies removeFields to one child. It returns what is left, and whether the child itself is removed.
func removeWithin(
	child any, element fieldpath.PathElement, drop, keep *fieldpath.Set,
) (rest any, remove, changed bool) {
	dropBelow := drop.WithPrefix(element)
	keepBelow := keep.WithPrefix(element)
	unowned := !keep.Members.Has(element) && keepBelow.Empty()
	switch typed := child.(type) {
	case map[string]any:
		// A map that is owned field by field may also have fields with no owner, such as defaults.
		if !dropBelow.Empty() && element.FieldName != nil {
			changed = removeFields(typed, dropBelow, keepBelow)
			return typed, unowned && len(typed) == 0, changed
		}
		if !unowned {
			return typed, false, removeFields(typed, dropBelow, keepBelow)
		}
	case []any:
		if !dropBelow.Empty() {
			items, changed := removeListItems(typed, dropBelow, keepBelow)
			return items, unowned && len(items) == 0, changed
		}
	}
	remove = unowned && drop.Members.Has(element)
	return child, remove, remove
}

func removeListItems(list []any, drop, keep *fieldpath.Set) (rest []any, removed bool) {
	var elements []fieldpath.PathElement
	collect := func(element fieldpath.PathElement) { elements = append(elements, element) }
	drop.Members.Iterate(collect)
	drop.Children.Iterate(collect)
	for _, item := range list {
		var remove, changed bool
		if i := slices.IndexFunc(elements, func(element fieldpath.PathElement) bool {
			return matchesItem(element, item)
		}); i >= 0 {
			item, remove, changed = removeWithin(item, elements[i], drop, keep)
		}
		if !remove {
			rest = append(rest, item)
		}
		removed = removed || changed
	}
	return rest, removed
}

// matchesItem reports whether a list item has the key or value by which managedFields identifies one.
func matchesItem(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, isMap := item.(map[string]any)
	return isMap && element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

// mergeInto merges over into base, recursively for maps. A list replaces a list.
func mergeInto(base, over map[string]any) {
	for name, child := range over {
		below, wasMap := base[name].(map[string]any)
		if above, isMap := child.(map[string]any); isMap && wasMap {
			mergeInto(below, above)
		} else if child != nil {
			base[name] = child
		}
	}
}
