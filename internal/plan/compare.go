package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

// DiffSide is one side of a comparison: a decoded JSON value and its source.
type DiffSide struct {
	Value  any
	Source redact.Source
}

// DiffValues lists every scalar that differs between two values, redacted as each side's source requires. It never
// shows an unchanged scalar, even if the list around it has grown or been reordered.
func DiffValues(path string, from, to DiffSide) []api.FieldChange {
	c := comparison{from: from.Source, to: to.Source}
	c.compare(location{path: path}, from.Value, to.Value)
	if len(c.fields) > 0 && from.Source == redact.FromCluster && to.Source == redact.FromFile {
		c.hideCopies(from)
	}
	return c.fields
}

type comparison struct {
	from, to redact.Source
	fields   []api.FieldChange
}

// location is a field's printed path, and the keys that decide whether its value is redacted.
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
	return location{joinPath(l.path, key), keys}
}

// element returns the location of a list element. An environment variable is shown by name, since its value is often
// hidden.
func (l location) element(list []any, i int) location {
	at := location{fmt.Sprintf("%s[%d]", l.path, i), l.keys}
	if object, _ := list[i].(tree); l.key() == "env" && object["name"] != nil {
		at.path = fmt.Sprintf("%s[%s]", l.path, formatValue(object["name"]))
	}
	if meaning := redact.KeyInList(l.key(), list, i); meaning != l.key() {
		at.keys = append(slices.Clip(l.keys), meaning)
	}
	return at
}

func (c *comparison) compare(at location, from, to any) {
	before, wasObject := from.(tree)
	after, isObject := to.(tree)
	oldList, wasList := from.([]any)
	newList, isList := to.([]any)
	switch {
	case reflect.DeepEqual(from, to):
	case (wasObject || from == nil) && (isObject || to == nil) && len(before)+len(after) > 0:
		c.compareObjects(at, before, after)
	case (wasList || from == nil) && (isList || to == nil) && len(oldList)+len(newList) > 0:
		c.compareLists(at, oldList, newList)
	case len(before)+len(after)+len(oldList)+len(newList) > 0: // The shape changes.
		c.compare(at, from, nil)
		c.compare(at, nil, to)
	default:
		c.fields = append(c.fields, api.FieldChange{
			Path: at.path, From: c.from.Show(at.keys, from, formatValue(from)),
			To: c.to.Show(at.keys, to, showAddedLines(from, to)),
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

func (c *comparison) compareLists(at location, before, after []any) {
	origins, taken := matchElements(before, after)
	for i := range before {
		if !taken[i] {
			c.compare(at.element(before, i), before[i], nil)
		}
	}
	var order []int
	for i, origin := range origins {
		if origin < 0 {
			c.compare(at.element(after, i), nil, after[i])
			continue
		}
		c.compare(at.element(after, i), before[origin], after[i])
		order = append(order, origin)
	}
	// A null has no field of its own to report.
	if !slices.IsSorted(order) || countNulls(before) != countNulls(after) {
		c.fields = append(c.fields, api.FieldChange{Path: at.path, From: "its order", To: "another"})
	}
}

func countNulls(list []any) (count int) {
	for _, member := range list {
		if member == nil {
			count++
		}
	}
	return count
}

// matchElements returns, for each element of the new list, the index of the old element that it comes from, or -1. It
// prefers an equal element, then one with the same name, then the next unnamed one.
func matchElements(before, after []any) (origins []int, taken []bool) {
	origins = slices.Repeat([]int{-1}, len(after))
	taken = make([]bool, len(before))
	whole := func(member any) string { return fmt.Sprintf("%T %s", member, formatValue(member)) }
	name := func(member any) string {
		object, _ := member.(tree)
		return formatValue(object["name"])
	}
	for _, identity := range []func(any) string{whole, name} {
		free := map[string][]int{}
		for i, member := range before {
			if !taken[i] {
				id := identity(member)
				free[id] = append(free[id], i)
			}
		}
		for i, member := range after {
			if origins[i] >= 0 {
				continue
			}
			if id := identity(member); len(free[id]) > 0 {
				origins[i] = free[id][0]
				free[id] = free[id][1:]
				taken[origins[i]] = true
			}
		}
	}
	return origins, taken
}

// showAddedLines formats a new value. Of multi-line text it shows only the added lines.
func showAddedLines(from, to any) string {
	before, _ := from.(string)
	after, _ := to.(string)
	if before == "" || !strings.Contains(after, "\n") {
		return formatValue(to)
	}
	old := map[string]bool{"": true}
	for line := range strings.Lines(before) {
		old[strings.TrimSpace(line)] = true
	}
	added := slices.DeleteFunc(strings.Split(after, "\n"), func(line string) bool {
		return old[strings.TrimSpace(line)]
	})
	if len(added) == 0 {
		return "(lines removed, moved or indented)"
	}
	return "(new lines) " + strings.Join(added, "\n")
}

// hideCopies hides a new value that is hidden elsewhere on the old side, as after a JSON patch's copy or move.
func (c *comparison) hideCopies(from DiffSide) {
	const shortest = 6 // Shorter values, such as true and info, match by chance.
	// Both list the same scalars in the same order.
	shown := DiffValues("", from, DiffSide{})
	plain := DiffValues("", DiffSide{from.Value, redact.FromAWS}, DiffSide{})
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
