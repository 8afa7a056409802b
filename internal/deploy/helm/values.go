package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/chartutil"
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

// RemoveNulled returns values without the keys that are null in given, so that a chart's schema does not see them. A
// null stays where it removes one of the chart's defaults.
func (c Chart) RemoveNulled(values, given Values) Values {
	var defaults Values
	if loaded, err := c.load(); err == nil { // Rendering reports a chart that does not load or coalesce.
		defaults, _ = chartutil.CoalesceValues(loaded, nil)
	}
	return removeNulled(values, given, defaults)
}

func removeNulled(values, given, defaults Values) Values {
	values = maps.Clone(values)
	for key, value := range given {
		if inner, isTable := value.(Values); isTable {
			merged, _ := values[key].(Values)
			innerDefaults, _ := defaults[key].(Values)
			values[key] = removeNulled(merged, inner, innerDefaults)
		} else if value == nil && defaults[key] == nil {
			delete(values, key)
		}
	}
	return values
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
