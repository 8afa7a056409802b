package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/spec"
)

// Side is a decoded JSON value, and where it comes from.
type Side struct {
	Value  any
	Source redact.Source
}

// CompareSides lists every scalar that differs between two values, and shows of each what its source allows.
// It never shows an unchanged one, even where a list has grown or changed its order around it.
func CompareSides(path string, from, to Side) []Field {
	c := comparison{from: from.Source, to: to.Source}
	c.compare(location{path: path}, from.Value, to.Value)
	if len(c.fields) > 0 && from.Source == redact.FromCluster && to.Source == redact.FromFile {
		c.hideCopies(from)
	}
	return c.fields
}

type comparison struct {
	from, to redact.Source
	fields   []Field
}

// location is a field's path as it is printed, and the keys by which its value is judged.
type location struct {
	path string
	keys []string
}

func (l location) key() string {
	if len(l.keys) == 0 {
		return ""
	}
	return l.keys[len(l.keys)-1]
}

func (l location) field(object tree, key string) location {
	keys := append(slices.Clip(l.keys), key)
	if meaning := redact.KeyInObject(l.key(), object, key); meaning != key {
		keys = append(keys, meaning)
	}
	return location{join(l.path, key), keys}
}

// member gives an environment variable by its name, since its value is often hidden.
func (l location) member(list []any, i int) location {
	at := location{fmt.Sprintf("%s[%d]", l.path, i), l.keys}
	if object, _ := list[i].(tree); l.key() == "env" && object["name"] != nil {
		at.path = fmt.Sprintf("%s[%s]", l.path, show(object["name"]))
	}
	if meaning := redact.KeyInList(l.key(), list, i); meaning != l.key() {
		at.keys = append(slices.Clip(l.keys), meaning)
	}
	return at
}

func (c *comparison) compare(at location, from, to any) {
	before, wasObject := from.(tree)
	after, isObject := to.(tree)
	was, wasList := from.([]any)
	is, isList := to.([]any)
	switch {
	case reflect.DeepEqual(from, to):
	case (wasObject || from == nil) && (isObject || to == nil) && len(before)+len(after) > 0:
		c.compareObjects(at, before, after)
	case (wasList || from == nil) && (isList || to == nil) && len(was)+len(is) > 0:
		c.compareLists(at, was, is)
	case len(before)+len(after)+len(was)+len(is) > 0: // The shape changes.
		c.compare(at, from, nil)
		c.compare(at, nil, to)
	default:
		c.fields = append(c.fields, Field{
			Path: at.path, From: c.from.Show(at.keys, from, show(from)), To: c.to.Show(at.keys, to, newLines(from, to)),
		})
	}
}

func (c *comparison) compareObjects(at location, before, after tree) {
	keys := append(spec.SortedKeys(before), spec.SortedKeys(after)...)
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		holder := after
		if after[key] == nil {
			holder = before
		}
		c.compare(at.field(holder, key), before[key], after[key])
	}
}

func (c *comparison) compareLists(at location, was, is []any) {
	origins, taken := pairUp(was, is)
	for i := range was {
		if !taken[i] {
			c.compare(at.member(was, i), was[i], nil)
		}
	}
	var order []int
	for i, origin := range origins {
		if origin < 0 {
			c.compare(at.member(is, i), nil, is[i])
			continue
		}
		c.compare(at.member(is, i), was[origin], is[i])
		order = append(order, origin)
	}
	// A null has no field of its own to report.
	if !slices.IsSorted(order) || nulls(was) != nulls(is) {
		c.fields = append(c.fields, Field{Path: at.path, From: "its order", To: "another"})
	}
}

func nulls(list []any) (count int) {
	for _, member := range list {
		if member == nil {
			count++
		}
	}
	return count
}

// pairUp finds for each member of is the one in was that it comes from, or -1: an equal one, or else one of the same
// name, or else the next that has no name.
func pairUp(was, is []any) (origins []int, taken []bool) {
	origins, taken = slices.Repeat([]int{-1}, len(is)), make([]bool, len(was))
	whole := func(member any) string { return fmt.Sprintf("%T %s", member, show(member)) }
	name := func(member any) string {
		object, _ := member.(tree)
		return show(object["name"])
	}
	for _, identity := range []func(any) string{whole, name} {
		free := map[string][]int{}
		for i, member := range was {
			if !taken[i] {
				id := identity(member)
				free[id] = append(free[id], i)
			}
		}
		for i, member := range is {
			if origins[i] >= 0 {
				continue
			}
			if id := identity(member); len(free[id]) > 0 {
				origins[i], free[id] = free[id][0], free[id][1:]
				taken[origins[i]] = true
			}
		}
	}
	return origins, taken
}

// newLines shows a value, less the lines that it had before.
func newLines(from, to any) string {
	before, _ := from.(string)
	after, _ := to.(string)
	if before == "" || !strings.Contains(after, "\n") {
		return show(to)
	}
	old := map[string]bool{"": true}
	for line := range strings.Lines(before) {
		old[strings.TrimSpace(line)] = true
	}
	added := slices.DeleteFunc(strings.Split(after, "\n"), func(line string) bool { return old[strings.TrimSpace(line)] })
	if len(added) == 0 {
		return "(lines removed, moved or indented)"
	}
	return "(new lines) " + strings.Join(added, "\n")
}

// hideCopies hides a new value that is hidden elsewhere on the old side, as after a JSON patch's copy or move.
func (c *comparison) hideCopies(from Side) {
	const shortest = 6 // Shorter ones, such as true and info, are the same by chance.
	// Both list the same scalars in the same order.
	shown := CompareSides("", from, Side{})
	plain := CompareSides("", Side{from.Value, redact.FromAWS}, Side{})
	hidden := map[string]bool{}
	for i, f := range shown {
		if f.From == redact.Hidden {
			hidden[plain[i].From] = true
		}
	}
	for i, f := range c.fields {
		if len(f.To) >= shortest && hidden[f.To] {
			c.fields[i].To = redact.Hidden
		}
	}
}
