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

	"github.com/eksflow/eksflow/internal/redact"
)

const (
	maxDepth = 100
	// maxExpanded bounds what a file is rewritten to.
	maxExpanded = 8 << 20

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
	depth    int
	// spent counts fields read, which a chain of merge keys can do without writing any.
	spent  int
	isJSON bool
	// exactNumbers is set within Helm values, where 1.30 is a number like any other.
	exactNumbers bool
}

var freeForm = reflect.TypeFor[json.RawMessage]()

func decodeAs(root *yaml.Node, t reflect.Type, isJSON bool, into any) (Lines, Problems) {
	d := decoder{lines: Lines{}, isJSON: isJSON}
	d.value(root, t, "")
	if d.exhausted() {
		return nil, Problems{{Message: fmt.Sprintf("with its anchors expanded, it is larger than %d MiB or nested more than %d levels deep; use fewer anchors", maxExpanded>>20, maxDepth)}}
	}
	if err := json.Unmarshal(d.out.Bytes(), into); err != nil {
		d.problems.Add("", "%v", err)
	}
	return d.lines, d.problems
}

func (d *decoder) exhausted() bool { return d.out.Len()+d.spent > maxExpanded }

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
	if !d.descend() {
		return
	}
	defer func() { d.depth-- }()
	n = resolved(n)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	parser, parsesText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	switch {
	case n.ShortTag() == tagNull:
		d.out.WriteString("null")
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		d.reject(n, path, "%.60q is a YAML tag, which eksflow does not expand; write the value, in quotes if it begins with !", n.Tag)
	case t == freeForm:
		d.free(n, path)
	case t == helmForm:
		d.values(n, path)
	case parsesText:
		d.text(n, parser, path)
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		d.object(n, t, path)
	case t.Kind() == reflect.Slice:
		d.list(n, t.Elem(), path)
	case t.Kind() == reflect.Bool:
		d.boolean(n, path)
	case t.Kind() == reflect.String:
		d.text(n, choicesOf(t), path)
	default:
		d.integer(n, t, path)
	}
}

func (d *decoder) descend() bool {
	if d.depth >= maxDepth {
		d.spent = maxExpanded + 1
	}
	if d.exhausted() {
		return false
	}
	d.depth++
	return true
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

func (d *decoder) list(n *yaml.Node, element reflect.Type, path string) {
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
		d.value(item, element, itemPath)
	}
	d.out.WriteByte(']')
}

func (d *decoder) object(n *yaml.Node, t reflect.Type, path string) {
	if n.Kind != yaml.MappingNode {
		d.reject(n, path, "must be an object with named fields, not %s", describe(n))
		return
	}
	d.out.WriteByte('{')
	first := true
	for _, pair := range d.pairs(n, path) {
		keyPath := join(path, pair.key.Value)
		valueType, known := member(t, pair.key.Value)
		if valueType == nil {
			// A top-level x- field is a place to keep anchors.
			if path != "" || !strings.HasPrefix(pair.key.Value, "x-") {
				d.report(pair.key, keyPath, "unknown field; %s", Suggest(pair.key.Value, known))
			}
			continue
		}
		if !first {
			d.out.WriteByte(',')
		}
		first = false
		d.lines[keyPath] = pair.key.Line
		d.quote(pair.key.Value)
		d.out.WriteByte(':')
		d.value(pair.value, valueType, keyPath)
	}
	d.out.WriteByte('}')
}

// join cuts a path short, or every field below a long key would hold a copy of it.
func join(path, key string) string {
	const longest = 300
	key = key[:min(len(key), max(longest-len(path), 0))]
	if path == "" {
		return key
	}
	return path + "." + key
}

// member returns the type of what t holds under a name, or else the names that it has.
func member(t reflect.Type, name string) (reflect.Type, []string) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	var known []string
	for _, field := range reflect.VisibleFields(t) {
		switch tag := NameOf(field); tag {
		case "":
		case name:
			if field.Tag.Get("strict") == "helm" {
				return helmForm, nil
			}
			return field.Type, nil
		default:
			known = append(known, tag)
		}
	}
	return nil, known
}

// NameOf is a field's name in a document, or empty if it has none.
func NameOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "an object"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%.60q", redact.URLs(n.Value))
	}
}
