package eksctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/strict"
)

// findings is what reading a file has found.
type findings struct {
	notes []Note
	// problems are values of the wrong type.
	problems strict.Problems
}

// fieldState says how far the converter has dealt with a field.
type fieldState int

const (
	unread fieldState = iota
	// opened is for an object or a list, whose children each have their own state.
	opened
	// consumed is for a field that is carried over or has a note, with everything in it.
	consumed
)

// field is a field of the eksctl file, which may be absent. It is the converter's only access to the file, and records
// what was read, so that listUnread can report the rest.
type field struct {
	*findings
	key, path string
	line      int
	// value is nil if the field is absent.
	value    *strict.Value
	children []*field
	state    fieldState
	// known has the names that the converter looked for in this object.
	known []string
}

// maxChildren is EKS's highest quota for anything in a file, that of pod identities.
const maxChildren = 5000

func newField(found *findings, value *strict.Value) *field {
	f := &field{findings: found, key: value.Key, path: value.Path, line: value.Line, value: value}
	if len(value.Children) > maxChildren {
		f.reject("has %d entries, and the limit is %d; remove some", len(value.Children), maxChildren)
		return f
	}
	for _, child := range value.Children {
		f.children = append(f.children, newField(found, child))
	}
	return f
}

func (f *field) isGiven() bool { return f.value != nil && !f.value.IsNull() }

func (f *field) isObject() bool { return f.isGiven() && f.value.IsObject() }

// isSet reports whether the field asks for anything: it is given, and neither false nor empty.
func (f *field) isSet() bool {
	if !f.isGiven() {
		return false
	}
	if f.value.IsObject() || f.value.IsList() {
		return len(f.children) > 0
	}
	var on bool
	if f.value.Decode(&on) == nil {
		return on
	}
	var written string
	return f.value.Decode(&written) != nil || written != ""
}

// get returns an object's field. It consumes nothing.
func (f *field) get(name string) *field {
	if !slices.Contains(f.known, name) {
		f.known = append(f.known, name)
	}
	for _, child := range f.entries() {
		if child.key == name {
			return child
		}
	}
	return &field{findings: f.findings, key: name, path: strings.TrimPrefix(f.path+"."+name, "."), line: f.line}
}

// entries returns all of an object's fields.
func (f *field) entries() []*field {
	if !f.isObject() {
		read[struct{}](f) // This reports any other type.
		return nil
	}
	f.state = max(f.state, opened)
	return f.children
}

// items returns a list's elements.
func (f *field) items() []*field {
	if !f.isGiven() || !f.value.IsList() {
		read[[]struct{}](f) // This reports any other type.
		return nil
	}
	f.state = max(f.state, opened)
	return f.children
}

// computeItems is items for node groups and Fargate profiles. Each gets a copy of the cluster's tags or subnets, so
// their number limits the size of the result.
func (f *field) computeItems() []*field {
	const most = 100
	items := f.items()
	if len(items) > most {
		f.reject("has %d entries, and the limit is %d; remove some", len(items), most)
		return nil
	}
	return items
}

// peek returns a field's value without consuming it, or zero if it is absent or of another type.
func peek[T any](f *field) (value T) {
	if f.value != nil {
		_ = f.value.Decode(&value) // The field is later read or listed.
	}
	return value
}

// read consumes a field and returns its value, or zero if it is absent. The caller must carry that value over.
func read[T any](f *field) (value T) {
	if f.value != nil && f.state != consumed {
		f.problems = append(f.problems, f.value.Decode(&value)...)
		f.state = consumed
		return value
	}
	return peek[T](f)
}

func (f *field) text() string { return read[string](f) }

func (f *field) texts() []string {
	if list := read[[]string](f); len(list) > 0 {
		return list
	}
	return nil
}

func (f *field) isTrue() bool { return read[bool](f) }

// accept consumes a field that asks for what the new cluster has anyway.
func (f *field) accept() { f.state = consumed }

// acceptOnly consumes a field if it has one of the given values, in any case.
func (f *field) acceptOnly(values ...string) {
	written := peek[string](f)
	if written != "" && slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, written) }) {
		f.accept()
	}
}

// reject reports a value that eksctl would refuse too.
func (f *field) reject(format string, args ...any) {
	f.problems = append(f.problems, strict.Problem{Line: f.line, Path: f.path, Message: fmt.Sprintf(format, args...)})
}

// note adds a note at the field. A message never quotes the file, which may hold secrets.
func (f *field) note(kind Kind, message string) {
	f.notes = append(f.notes, Note{Kind: kind, Path: f.path, Line: f.line, Message: message})
}

// drop consumes a field that is still unconsumed, with a note unless it asks for nothing.
func (f *field) drop(kind Kind, message string) {
	if f.state != consumed && f.isSet() {
		f.note(kind, message)
	}
	f.state = consumed
}

// dropEach drops an object's fields by name.
func (f *field) dropEach(kind Kind, message string, names ...string) {
	for _, name := range names {
		f.get(name).drop(kind, message)
	}
}

// listUnread adds a note for everything below f that is not consumed.
func (f *field) listUnread() {
	if f.state != opened {
		return
	}
	for _, child := range f.children {
		if child.state != unread {
			child.listUnread()
			continue
		}
		if child.key == "" || slices.Contains(f.known, child.key) {
			child.note(LeftOut, "it has no effect beside the other fields; check that you do not need it")
			continue
		}
		// The field that was meant may be one that protects the cluster.
		if meant := strict.Closest(child.key, f.known); meant != "" {
			child.note(NotEquivalent,
				fmt.Sprintf("unknown field; did you mean %q? Correct it, and convert the file again", meant))
		} else {
			child.note(LeftOut, "unknown field; if eksctl takes it, look for its counterpart in: eksflow schema")
		}
	}
}
