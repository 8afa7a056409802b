package strict

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Value is one value of a document that is read field by field, instead of into a struct.
type Value struct {
	// Key is the field's name. It is empty for the root, and for an element of a list.
	Key  string
	Path string
	Line int
	// Children are an object's fields or a list's elements, with aliases and merge keys expanded.
	Children []*Value
	node     *yaml.Node
}

// Tree parses a file as YAML does, with the same limits, and returns its root.
func Tree(data []byte) (*Value, Problems) {
	node, problems := parseSingle(data)
	if problems != nil {
		return nil, problems
	}
	var d decoder
	root := d.buildValue(&Value{Line: node.Line}, node)
	if d.isOverLimit() {
		return nil, overLimitProblems()
	}
	return root, d.problems
}

// buildValue fills in v from n, and returns it.
func (d *decoder) buildValue(v *Value, n *yaml.Node) *Value {
	v.node = resolveAlias(n)
	if !d.enter() {
		return v
	}
	defer d.leave()
	if v.IsObject() {
		for _, entry := range d.readEntries(v.node, v.Path) {
			child := &Value{Key: entry.key.Value, Path: joinPath(v.Path, entry.key.Value), Line: entry.key.Line}
			v.Children = append(v.Children, d.buildValue(child, entry.value))
		}
		return v
	}
	for i, item := range v.node.Content {
		child := &Value{Path: fmt.Sprintf("%s[%d]", v.Path, i), Line: item.Line}
		v.Children = append(v.Children, d.buildValue(child, item))
	}
	return v
}

// IsNull reports whether the value is null, as it is if nothing follows its key.
func (v *Value) IsNull() bool { return v.node.ShortTag() == tagNull }

// IsObject reports whether the value has named fields, and no tag such as !Ref.
func (v *Value) IsObject() bool { return v.node.Kind == yaml.MappingNode && !v.hasCustomTag() }

// IsList reports whether the value is a list, with no tag such as !Join.
func (v *Value) IsList() bool { return v.node.Kind == yaml.SequenceNode && !v.hasCustomTag() }

func (v *Value) hasCustomTag() bool { return !strings.HasPrefix(v.node.ShortTag(), "!!") }

// Decode stores the value in what into points to, by the rules of YAML.
func (v *Value) Decode(into any) Problems {
	_, problems := new(decoder).decodeAt(v.node, reflect.TypeOf(into), v.Path, into)
	return problems
}
