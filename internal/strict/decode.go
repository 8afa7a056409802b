// Package strict decodes what people write into Go structs, by their json tags.
// Unlike encoding/json it reports every unknown, repeated or mistyped field at
// once, with its path and line, and it reads a scalar as the text that was
// written, so that an unquoted 1.30 or 012345678901 keeps its zero.
package strict

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100

	tagString = "!!str"
	tagFloat  = "!!float"
	tagBool   = "!!bool"
	tagNull   = "!!null"
)

// Lines maps a field's path to the line that it is on.
type Lines map[string]int

// decoder checks a tree against a type while it rewrites the tree as plain
// JSON, with null for whatever is wrong, and leaves the rest to encoding/json.
type decoder struct {
	out      bytes.Buffer
	lines    Lines
	problems Problems
}

func decode(root *yaml.Node, into any) (Lines, Problems) {
	d := decoder{lines: Lines{}}
	d.value(root, reflect.TypeOf(into), "")
	if err := json.Unmarshal(d.out.Bytes(), into); err != nil {
		d.problems.Add("", "%v", err)
	}
	return d.lines, d.problems
}

func (d *decoder) report(n *yaml.Node, path, format string, args ...any) {
	if len(d.problems) <= maxShown {
		d.problems = append(d.problems, Problem{Line: n.Line, Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

func (d *decoder) reject(n *yaml.Node, path, format string, args ...any) {
	d.report(n, path, format, args...)
	d.out.WriteString("null")
}

func (d *decoder) value(n *yaml.Node, t reflect.Type, path string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	parser, parsesText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	switch {
	case n.ShortTag() == tagNull:
		d.out.WriteString("null")
	case parsesText:
		d.text(n, parser, path)
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		d.object(n, t, path)
	case t.Kind() == reflect.Slice:
		d.list(n, t, path)
	case t.Kind() == reflect.Bool:
		d.boolean(n, path)
	case t.Kind() == reflect.String:
		d.text(n, nil, path)
	default:
		d.integer(n, t, path)
	}
}

func (d *decoder) quote(s string) {
	quoted, _ := json.Marshal(s) // A string always encodes.
	d.out.Write(quoted)
}

func (d *decoder) text(n *yaml.Node, parser encoding.TextUnmarshaler, path string) {
	if n.Kind != yaml.ScalarNode {
		d.reject(n, path, "must be text, not %s", describe(n))
		return
	}
	if parser != nil {
		if err := parser.UnmarshalText([]byte(n.Value)); err != nil {
			d.reject(n, path, "%v", err)
			return
		}
	}
	d.quote(n.Value)
}

func (d *decoder) boolean(n *yaml.Node, path string) {
	var value bool
	if n.Kind != yaml.ScalarNode || n.ShortTag() == tagString && n.Style != 0 || n.Decode(&value) != nil {
		d.reject(n, path, "must be true or false without quotes, not %s", describe(n))
		return
	}
	d.out.WriteString(strconv.FormatBool(value))
}

func (d *decoder) integer(n *yaml.Node, t reflect.Type, path string) {
	value, err := strconv.ParseInt(n.Value, 10, t.Bits())
	if err != nil {
		d.reject(n, path, "must be a whole number, not %s", describe(n))
		return
	}
	d.out.WriteString(strconv.FormatInt(value, 10))
}

func (d *decoder) list(n *yaml.Node, t reflect.Type, path string) {
	if n.Kind != yaml.SequenceNode {
		d.reject(n, path, "must be a list, not %s", describe(n))
		return
	}
	d.out.WriteByte('[')
	for i, item := range n.Content {
		if i > 0 {
			d.out.WriteByte(',')
		}
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		d.lines[itemPath] = item.Line
		d.value(item, t.Elem(), itemPath)
	}
	d.out.WriteByte(']')
}

func (d *decoder) object(n *yaml.Node, t reflect.Type, path string) {
	if n.Kind != yaml.MappingNode {
		d.reject(n, path, "must be an object with named fields, not %s", describe(n))
		return
	}
	d.out.WriteByte('{')
	seen := map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := n.Content[i]
		keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
		if seen[key.Value] {
			d.report(key, keyPath, "is given twice; keep one")
			continue
		}
		valueType, known := member(t, key.Value)
		if valueType == nil {
			d.report(key, keyPath, "unknown field; %s", Suggest(key.Value, known))
			continue
		}
		if len(seen) > 0 {
			d.out.WriteByte(',')
		}
		seen[key.Value] = true
		d.lines[keyPath] = key.Line
		d.quote(key.Value)
		d.out.WriteByte(':')
		d.value(n.Content[i+1], valueType, keyPath)
	}
	d.out.WriteByte('}')
}

// member returns the type of what t holds under a name, or else the names that it has.
func member(t reflect.Type, name string) (reflect.Type, []string) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	var known []string
	for _, field := range reflect.VisibleFields(t) {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch tag {
		case "", "-":
		case name:
			return field.Type, nil
		default:
			known = append(known, tag)
		}
	}
	return nil, known
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "an object"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%.60q", n.Value)
	}
}
