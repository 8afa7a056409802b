package helm

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// ownedPaths returns the leaf fields that a field manager owns.
func ownedPaths(entry metav1.ManagedFieldsEntry) (paths []fieldpath.Path) {
	var set fieldpath.Set
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return nil
	}
	set.Leaves().Iterate(func(path fieldpath.Path) { paths = append(paths, path.Copy()) })
	return paths
}

// valueAt returns the value at a path, or nil if there is none.
func valueAt(node any, path fieldpath.Path) any {
	for _, step := range path {
		if step.FieldName != nil {
			fields, _ := node.(jsonObject)
			node = fields[*step.FieldName]
			continue
		}
		list, _ := node.([]any)
		i := indexOf(list, step)
		if i < 0 {
			return nil
		}
		node = list[i]
	}
	return node
}

// setValue sets the value at a path, or removes it if leaf is nil. It modifies node and returns it. It does not add a
// list element just to set one field inside, since that element would not be valid.
func setValue(node any, path fieldpath.Path, leaf any) any {
	if len(path) == 0 {
		return leaf
	}
	if name := path[0].FieldName; name != nil {
		fields, _ := node.(jsonObject)
		member := setValue(fields[*name], path[1:], leaf)
		switch {
		case member == nil:
			delete(fields, *name)
		case fields == nil:
			return jsonObject{*name: member}
		default:
			fields[*name] = member
		}
		return node
	}
	list, _ := node.([]any)
	switch i := indexOf(list, path[0]); {
	case i < 0 && len(path) == 1 && leaf != nil:
		return append(list, leaf)
	case i < 0:
	case len(path) == 1 && leaf == nil:
		return slices.Delete(list, i, i+1)
	default:
		list[i] = setValue(list[i], path[1:], leaf)
	}
	return node
}

func indexOf(list []any, step fieldpath.PathElement) int {
	return slices.IndexFunc(list, func(member any) bool {
		switch {
		case step.Value != nil:
			return value.Equals(*step.Value, value.NewValueInterface(member))
		case step.Key != nil:
			fields, _ := member.(jsonObject)
			return !slices.ContainsFunc(*step.Key, func(key value.Field) bool { return !hasKey(fields, key) })
		}
		return false
	})
}

// hasKey reports whether a list element has a merge key's value. It defaults protocol to TCP, since that is the only
// key of a built-in list that a chart may omit.
func hasKey(fields jsonObject, key value.Field) bool {
	have := fields[key.Name]
	if have == nil && key.Name == "protocol" {
		have = "TCP"
	}
	return value.Equals(key.Value, value.NewValueInterface(have))
}
