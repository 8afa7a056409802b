// Package strict decodes user input into Go structs, by their json tags.
//
// Unlike encoding/json, it reports every unknown, repeated or mistyped field at once, with its path and line. It also
// reads a scalar as the text that was written, so an unquoted 1.30 or 012345678901 keeps its zero.
//
// A type with an UnmarshalText method decides for itself what it accepts. Any other string type with a Values method is
// an enum, and accepts exactly those values.
//
// The public API imports this package, so it must not import Kubernetes, Helm or AWS clients.
package strict

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksflow/eksflow/internal/secrets/redact"
)

const (
	maxDepth = 100
	// maxExpandedBytes limits the size of the JSON that a document is rewritten to.
	maxExpandedBytes = 8 << 20
	// maxPathLength limits a field's path. Otherwise every field below a long key would hold a copy of that key.
	maxPathLength = 300

	tagString = "!!str"
	tagInt    = "!!int"
	tagFloat  = "!!float"
	tagBool   = "!!bool"
	tagNull   = "!!null"
	tagMerge  = "!!merge"
)

// Lines maps a field's path to its line number.
type Lines map[string]int

// decoder checks a node tree against a type while it rewrites the tree as plain JSON, with null for each invalid value.
// encoding/json then fills in the struct.
type decoder struct {
	out      bytes.Buffer
	lines    Lines
	problems Problems
	depth    int
	// fieldsRead counts against the size limit, since a chain of merge keys can read many fields and write none.
	fieldsRead int
	tooDeep    bool
	// fromJSON is set if the tree came from ParseJSON. Helm values in it need no conversion.
	fromJSON bool
	// inHelmValues is set inside Helm values, where 1.30 is an ordinary number.
	inHelmValues bool
}

var freeFormType = reflect.TypeFor[json.RawMessage]()

// decode checks root against t, and stores the result in into.
func (d *decoder) decode(root *yaml.Node, t reflect.Type, into any) (Lines, Problems) {
	return d.decodeAt(root, t, "", into)
}

// decodeAt is decode for the value at a path.
func (d *decoder) decodeAt(n *yaml.Node, t reflect.Type, path string, into any) (Lines, Problems) {
	d.lines = Lines{}
	d.writeValue(n, t, path)
	if d.isOverLimit() {
		return nil, overLimitProblems()
	}
	if err := json.Unmarshal(d.out.Bytes(), into); err != nil {
		d.problems.Add(path, "%v", err)
	}
	return d.lines, d.problems
}

func overLimitProblems() Problems {
	return Problems{{Message: fmt.Sprintf("with its anchors expanded, it is larger than %d MiB "+
		"or nested more than %d levels deep; use fewer anchors", maxExpandedBytes>>20, maxDepth)}}
}

func (d *decoder) isOverLimit() bool { return d.tooDeep || d.out.Len()+d.fieldsRead > maxExpandedBytes }

// enter goes one level deeper, unless a limit is reached. If it returns true, the caller must call leave.
func (d *decoder) enter() bool {
	if d.depth >= maxDepth {
		d.tooDeep = true
	}
	if d.isOverLimit() {
		return false
	}
	d.depth++
	return true
}

func (d *decoder) leave() { d.depth-- }

// report records a problem at n's line.
func (d *decoder) report(n *yaml.Node, path, format string, args ...any) {
	if len(d.problems) <= maxProblems {
		d.problems = append(d.problems, Problem{Line: n.Line, Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

// reject records a problem, and writes null in place of the value.
func (d *decoder) reject(n *yaml.Node, path, format string, args ...any) {
	d.report(n, path, format, args...)
	d.out.WriteString("null")
}

func (d *decoder) writeValue(n *yaml.Node, t reflect.Type, path string) {
	if !d.enter() {
		return
	}
	defer d.leave()
	n = resolveAlias(n)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case n.ShortTag() == tagNull:
		d.out.WriteString("null")
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		d.reject(n, path,
			"%.60q is a YAML tag, which eksflow does not expand; write the value, in quotes if it begins with !", n.Tag)
	case t == freeFormType:
		d.writeFreeForm(n, path)
	case t == helmValuesType:
		d.writeHelmValues(n, path)
	case t.Kind() == reflect.String, isTextUnmarshaler(t):
		d.writeText(n, t, path)
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		d.writeObject(n, t, path)
	case t.Kind() == reflect.Slice:
		d.writeList(n, t.Elem(), path)
	case t.Kind() == reflect.Bool:
		d.writeBool(n, path)
	default:
		d.writeInteger(n, t, path)
	}
}

func isTextUnmarshaler(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func (d *decoder) writeQuoted(s string) {
	quoted, _ := json.Marshal(s) // A string always encodes.
	d.out.Write(quoted)
}

func (d *decoder) writeText(n *yaml.Node, t reflect.Type, path string) {
	if n.Kind != yaml.ScalarNode {
		d.reject(n, path, "must be text, not %s", describe(n))
		return
	}
	if err := checkText(t, n.Value); err != nil {
		d.reject(n, path, "%v", err)
		return
	}
	d.writeQuoted(n.Value)
}

// checkText returns an error if t does not accept value. UnmarshalText takes precedence over Values.
func checkText(t reflect.Type, value string) error {
	if unmarshaler, ok := reflect.New(t).Interface().(encoding.TextUnmarshaler); ok {
		return unmarshaler.UnmarshalText([]byte(value))
	}
	return checkEnum(t, value)
}

func (d *decoder) writeBool(n *yaml.Node, path string) {
	var value bool
	if n.Kind != yaml.ScalarNode || n.ShortTag() == tagString && n.Style != 0 || n.Decode(&value) != nil {
		d.reject(n, path, "must be true or false without quotes, not %s", describe(n))
		return
	}
	d.out.WriteString(strconv.FormatBool(value))
}

// writeInteger writes a decimal integer. It accepts 4.0, which generators that only have floats write for 4.
func (d *decoder) writeInteger(n *yaml.Node, t reflect.Type, path string) {
	value, err := strconv.ParseInt(strings.TrimSuffix(n.Value, ".0"), 10, t.Bits())
	if err != nil {
		d.reject(n, path, "must be a whole number, not %s", describe(n))
		return
	}
	d.out.WriteString(strconv.FormatInt(value, 10))
}

func (d *decoder) writeList(n *yaml.Node, element reflect.Type, path string) {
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
		d.writeValue(item, element, itemPath)
	}
	d.out.WriteByte(']')
}

func (d *decoder) writeObject(n *yaml.Node, t reflect.Type, path string) {
	if n.Kind != yaml.MappingNode {
		d.reject(n, path, "must be an object with named fields, not %s", describe(n))
		return
	}
	d.out.WriteByte('{')
	first := true
	checkKey := newKeyChecker(t)
	for _, entry := range d.readEntries(n, path) {
		keyPath := joinPath(path, entry.key.Value)
		valueType, knownNames := lookUpField(t, entry.key.Value)
		if valueType == nil {
			// Top-level x- fields are ignored, so that users can define anchors there.
			if path != "" || !strings.HasPrefix(entry.key.Value, "x-") {
				d.report(entry.key, keyPath, "unknown field; %s", Suggest(entry.key.Value, knownNames))
			}
			continue
		}
		if err := checkKey(entry.key.Value); err != nil {
			d.report(entry.key, keyPath, "%v", err)
			continue
		}
		if !first {
			d.out.WriteByte(',')
		}
		first = false
		d.lines[keyPath] = entry.key.Line
		d.writeQuoted(entry.key.Value)
		d.out.WriteByte(':')
		d.writeValue(entry.value, valueType, keyPath)
	}
	d.out.WriteByte('}')
}

type mapEntry struct{ key, value *yaml.Node }

// readEntries returns a mapping's own entries, then those that its merge keys add. It reports bad and repeated keys.
func (d *decoder) readEntries(n *yaml.Node, path string) []mapEntry {
	if !d.enter() {
		return nil
	}
	defer d.leave()
	d.fieldsRead += len(n.Content) + 1

	var entries []mapEntry
	var merged []*yaml.Node
	firstLine := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := resolveAlias(n.Content[i])
		value := resolveAlias(n.Content[i+1])
		switch line, repeated := firstLine[key.Value]; {
		case key.ShortTag() == tagMerge && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == tagMerge:
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			d.report(key, path,
				"a field's name must be text; if this is a {{template}} or a ${reference}, put it in quotes")
		case repeated:
			d.report(key, joinPath(path, key.Value), "is given twice, first on line %d; keep one", line)
		default:
			firstLine[key.Value] = key.Line
			entries = append(entries, mapEntry{key, value})
		}
	}
	for _, source := range merged {
		if resolveAlias(source).Kind != yaml.MappingNode {
			d.report(source, path, "<< must be given an object, not %s", describe(resolveAlias(source)))
			continue
		}
		for _, entry := range d.readEntries(resolveAlias(source), path) {
			if _, overridden := firstLine[entry.key.Value]; !overridden {
				firstLine[entry.key.Value] = entry.key.Line
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// lossyNumber matches a number that would lose a significant zero: a version such as 1.30, or an account ID.
var lossyNumber = regexp.MustCompile(`^([1-9][0-9]*\.[0-9]*[1-9]0+|0[0-9]{11})$`)

// writeFreeForm writes a value that has no schema. It follows kubectl, where yes and off are booleans, except that a
// lossy number stays a string.
func (d *decoder) writeFreeForm(n *yaml.Node, path string) {
	var boolean bool
	var number any
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		d.writeObject(n, reflect.TypeFor[map[string]json.RawMessage](), path)
	case n.Kind == yaml.SequenceNode:
		d.writeList(n, freeFormType, path)
	case (tag == tagBool || tag == tagString && n.Style == 0) && n.Decode(&boolean) == nil:
		d.out.WriteString(strconv.FormatBool(boolean))
	case tag != tagFloat && tag != tagInt, !d.inHelmValues && lossyNumber.MatchString(n.Value):
		d.writeQuoted(n.Value)
	case json.Valid([]byte(n.Value)):
		d.out.WriteString(n.Value)
	case n.Decode(&number) == nil && json.Valid(fmt.Append(nil, number)):
		fmt.Fprint(&d.out, number)
	default:
		d.writeQuoted(n.Value)
	}
}

// joinPath appends a key to a path, and cuts the result at about maxPathLength.
func joinPath(path, key string) string {
	key = key[:min(len(key), max(maxPathLength-len(path), 0))]
	if path == "" {
		return key
	}
	return path + "." + key
}

// lookUpField returns the type of t's field with the given name. If there is none, it returns the names that t has.
func lookUpField(t reflect.Type, name string) (fieldType reflect.Type, knownNames []string) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	for _, field := range reflect.VisibleFields(t) {
		switch tag := NameOf(field); tag {
		case "":
		case name:
			if field.Tag.Get("strict") == "helm" {
				return helmValuesType, nil
			}
			return field.Type, nil
		default:
			knownNames = append(knownNames, tag)
		}
	}
	return nil, knownNames
}

// NameOf returns the name in a field's json tag, or "" if it has none.
func NameOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

// describe returns how an error message refers to a value.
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
