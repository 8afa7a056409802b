package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// SameValues compares values as they are stored. A null counts, since it removes one of the chart's defaults.
func SameValues(a, b Values) bool {
	first, _ := json.Marshal(a) // Both were decoded from JSON.
	second, _ := json.Marshal(b)
	return len(a)+len(b) == 0 || bytes.Equal(first, second)
}

// MissingValues returns the paths of the stored values of which given says nothing.
func MissingValues(stored, given Values) (paths []string) {
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		value, has := given[key]
		table, isTable := stored[key].(Values)
		inner, alsoTable := value.(Values)
		switch {
		case isTable && (alsoTable || !has):
			for _, path := range MissingValues(table, inner) {
				paths = append(paths, key+"."+path)
			}
		case !has:
			paths = append(paths, key)
		}
	}
	return paths
}
