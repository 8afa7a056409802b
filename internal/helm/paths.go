package helm

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// pathsOf lists the values that a field manager owns.
func pathsOf(entry metav1.ManagedFieldsEntry) (paths []fieldpath.Path) {
	var set fieldpath.Set
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return nil
	}
	set.Leaves().Iterate(func(path fieldpath.Path) { paths = append(paths, path.Copy()) })
	return paths
}

// valueAt returns nil if there is nothing at the path.
func valueAt(node any, path fieldpath.Path) any {
	for _, step := range path {
		if step.FieldName != nil {
			fields, _ := node.(tree)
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

// withValue sets the value at a path, or removes it if that is nil. It changes node, and returns it.
// It adds no member to a list for the sake of a field inside, since that alone would not be valid.
func withValue(node any, path fieldpath.Path, leaf any) any {
	if len(path) == 0 {
		return leaf
	}
	if name := path[0].FieldName; name != nil {
		fields, _ := node.(tree)
		member := withValue(fields[*name], path[1:], leaf)
		switch {
		case member == nil:
			delete(fields, *name)
		case fields == nil:
			return tree{*name: member}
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
		list[i] = withValue(list[i], path[1:], leaf)
	}
	return node
}

func indexOf(list []any, step fieldpath.PathElement) int {
	return slices.IndexFunc(list, func(member any) bool {
		switch {
		case step.Value != nil:
			return value.Equals(*step.Value, value.NewValueInterface(member))
		case step.Key != nil:
			fields, _ := member.(tree)
			return !slices.ContainsFunc(*step.Key, func(key value.Field) bool { return !hasKey(fields, key) })
		}
		return false
	})
}

// hasKey allows for the one key of a built-in list that a chart may leave to its default.
func hasKey(fields tree, key value.Field) bool {
	have := fields[key.Name]
	if have == nil && key.Name == "protocol" {
		have = "TCP"
	}
	return value.Equals(key.Value, value.NewValueInterface(have))
}
