package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// EqualValues reports whether two sets of values are stored alike. A null counts, since it removes a chart's default.
func EqualValues(a, b Values) bool {
	first, _ := json.Marshal(a) // Both were decoded from JSON.
	second, _ := json.Marshal(b)
	return len(a)+len(b) == 0 || bytes.Equal(first, second)
}

// MissingValues returns the paths of the stored values that given does not set.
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

// Values are a release's Helm values. Only the chart knows their shape.
type Values = map[string]any

// MergeValues returns base with overrides merged in, as helm does with several values files.
func MergeValues(base, overrides Values) Values {
	merged := maps.Clone(base)
	if merged == nil {
		merged = Values{}
	}
	for key, value := range overrides {
		baseMap, isTable := merged[key].(Values)
		if overrideMap, alsoTable := value.(Values); isTable && alsoTable {
			value = MergeValues(baseMap, overrideMap)
		}
		merged[key] = value
	}
	return merged
}

// MaskValues returns a copy of values in which all text that is not empty is replaced.
func MaskValues(values Values) Values {
	masked := Values{}
	for key, value := range values {
		masked[key] = maskValue(value)
	}
	return masked
}

func maskValue(value any) any {
	switch value := value.(type) {
	case Values:
		return MaskValues(value)
	case []any:
		masked := make([]any, len(value))
		for i, element := range value {
			masked[i] = maskValue(element)
		}
		return masked
	case string:
		if value != "" {
			return "hidden"
		}
	}
	return value
}
