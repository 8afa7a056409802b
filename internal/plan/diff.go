package plan

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	maxFields = 40
	maxValue  = 160
)

// Field is one value that changes. From is empty if it is new, To if it goes, and both if a whole thing goes.
type Field struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// With gives a change its fields, up to limit.
func (c Change) With(fields []Field, limit int) Change {
	for _, f := range fields[:min(len(fields), limit)] {
		c.Fields = append(c.Fields, Field{Path: text.Clip(f.Path, maxValue), From: text.Clip(f.From, maxValue), To: text.Clip(f.To, maxValue)})
	}
	c.More = len(fields) - len(c.Fields)
	return c
}

// tree is a decoded JSON object.
type tree = map[string]any

// Diff compares two values of one of the file's types. What want leaves out is
// left alone, a list is a set, and labels are the whole set of labels.
func Diff[T any](want, live T) []Field {
	return diffGiven("", spec.Reshape[any](want), spec.Reshape[any](live))
}

func diffGiven(path string, want, live any) []Field {
	wanted, isObject := want.(tree)
	have, _ := live.(tree)
	if live == "" {
		live = nil
	}
	switch {
	case want == nil, want == "":
		return nil
	case path == "labels":
		return compareMaps(path, orEmpty(have), wanted)
	case isObject:
		var fields []Field
		for _, key := range spec.SortedKeys(wanted) {
			fields = append(fields, diffGiven(join(path, key), wanted[key], have[key])...)
		}
		return fields
	case show(asSet(want)) == show(asSet(live)), live == nil && (want == false || show(want) == "[]"):
		return nil
	}
	return []Field{{Path: path, From: show(live), To: show(want)}}
}

func orEmpty(t tree) tree {
	if t == nil {
		return tree{}
	}
	return t
}

func asSet(value any) any {
	switch value := value.(type) {
	case []any:
		members := []string{}
		for _, member := range value {
			members = append(members, show(asSet(member)))
		}
		slices.Sort(members)
		return slices.Compact(members)
	case tree:
		sorted := tree{}
		for key, member := range value {
			sorted[key] = asSet(member)
		}
		return sorted
	}
	return value
}

// compareMaps lists the differences between two sets of tags or labels.
func compareMaps(path string, from, to any) []Field {
	return CompareSides(path, Side{from, redact.FromAWS}, Side{to, redact.FromAWS})
}

// AddonDiff is what an update with these settings would change. It shows nothing of the live configuration.
func AddonDiff(want, have spec.AddonSettings) []Field {
	fields := Diff(spec.AddonSettings{ServiceAccountRoleARN: want.ServiceAccountRoleARN}, have)
	if !spec.Given(want.ConfigurationValues) {
		return fields
	}
	live, wanted := Side{configurationOf(have), redact.FromSecret}, Side{configurationOf(want), redact.FromFile}
	return append(fields, CompareSides("configurationValues", live, wanted)...)
}

// configurationOf is empty for values that do not parse.
func configurationOf(settings spec.AddonSettings) tree {
	var values tree
	if data := []byte(settings.Configuration()); strict.CheckAnchors(data) == nil {
		_ = yaml.Unmarshal(data, &values)
	}
	return orEmpty(values)
}

// Overlay is live with whatever want gives laid over it.
func Overlay[T any](live, want T) T {
	return spec.Reshape[T](overlay("", spec.Reshape[any](live), spec.Reshape[any](want)))
}

func overlay(key string, live, want any) any {
	wanted, isObject := want.(tree)
	have, wasObject := live.(tree)
	switch {
	case want == nil, want == "":
		return live
	case !isObject, !wasObject, key == "labels":
		return want
	}
	merged := maps.Clone(have)
	for key, value := range wanted {
		merged[key] = overlay(key, have[key], value)
	}
	return merged
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func show(value any) string {
	if s, isText := value.(string); isText && s != "" {
		return s
	}
	if value == nil {
		return ""
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return strings.TrimSpace(out.String())
}

// under puts fields beneath a path.
func under(path string, fields []Field) []Field {
	for i := range fields {
		fields[i].Path = join(path, fields[i].Path)
	}
	return fields
}
