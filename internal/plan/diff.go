package plan

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// MaxFields is how many changed fields an action shows.
	MaxFields      = 40
	maxValueLength = 160
)

// WithFields returns the change with up to limit fields, and counts the rest in More.
func WithFields(c api.Change, fields []api.FieldChange, limit int) api.Change {
	for _, f := range fields[:min(len(fields), limit)] {
		c.Fields = append(c.Fields, api.FieldChange{
			Path: text.Truncate(f.Path, maxValueLength), From: text.Truncate(f.From, maxValueLength),
			To: text.Truncate(f.To, maxValueLength),
		})
	}
	c.More = len(fields) - len(c.Fields)
	return c
}

// tree is a decoded JSON object.
type tree = map[string]any

// toTree returns a value as it decodes from JSON: maps, lists and scalars.
func toTree(value any) any { return decode[any](MustEncode(value)) }

// decode reads back JSON that was encoded from the same type.
func decode[T any](data json.RawMessage) (value T) {
	if err := json.Unmarshal(data, &value); err != nil {
		panic(err) // The type is fixed at compile time, so this is a bug and never bad input.
	}
	return value
}

// Diff lists the fields that applying want would change in live. Omitted fields are ignored, lists are compared as
// sets, and labels are compared as a whole.
func Diff[T any](want, live T) []api.FieldChange {
	return diffSetFields("", toTree(want), toTree(live))
}

func diffSetFields(path string, want, live any) []api.FieldChange {
	wanted, isObject := want.(tree)
	have, _ := live.(tree)
	if live == "" {
		live = nil
	}
	switch {
	case want == nil, want == "":
		return nil
	case path == "labels":
		return diffMaps(path, orEmpty(have), wanted)
	case isObject:
		var fields []api.FieldChange
		for _, key := range spec.SortedKeys(wanted) {
			fields = append(fields, diffSetFields(joinPath(path, key), wanted[key], have[key])...)
		}
		return fields
	case formatValue(asSet(want)) == formatValue(asSet(live)),
		live == nil && (want == false || formatValue(want) == "[]"):
		return nil
	}
	return []api.FieldChange{{Path: path, From: formatValue(live), To: formatValue(want)}}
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
			members = append(members, formatValue(asSet(member)))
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

// diffMaps lists the differences between two sets of tags or labels.
func diffMaps(path string, from, to any) []api.FieldChange {
	return DiffValues(path, DiffSide{from, redact.FromAWS}, DiffSide{to, redact.FromAWS})
}

// AddonDiff lists what an update with these settings would change. It never shows the live configuration's values.
func AddonDiff(want, have api.AddonSettings) []api.FieldChange {
	fields := Diff(api.AddonSettings{
		ServiceAccountRoleARN: want.ServiceAccountRoleARN, PodIdentityAssociations: want.PodIdentityAssociations,
	}, have)
	if !spec.IsGiven(want.ConfigurationValues) {
		return fields
	}
	live := DiffSide{AddonValues(have), redact.FromSecret}
	wanted := DiffSide{AddonValues(want), redact.FromFile}
	return append(fields, DiffValues("configurationValues", live, wanted)...)
}

// AddonValues returns an add-on's decoded configuration values. They are empty if they do not parse.
func AddonValues(settings api.AddonSettings) map[string]any {
	values, _ := ParseAddonValues(spec.AddonConfiguration(settings))
	object, _ := values.(tree)
	return orEmpty(object)
}

// ParseAddonValues decodes an add-on's configuration values, which EKS takes as JSON or as YAML.
func ParseAddonValues(values string) (document any, err error) {
	data := []byte(values)
	// Only YAML is converted: the YAML library rejects some valid JSON, such as the escape \/.
	if !json.Valid(data) {
		if err := strict.CheckAnchors(data); err != nil {
			return nil, err
		}
		if data, err = yaml.YAMLToJSON(data); err != nil {
			return nil, err
		}
	}
	err = json.Unmarshal(data, &document)
	return document, err
}

// Overlay returns live with every field that want sets replaced.
func Overlay[T any](live, want T) T {
	return decode[T](MustEncode(overlay("", toTree(live), toTree(want))))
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

func joinPath(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func formatValue(value any) string {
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

// CanonicalText returns a string as it is, and any other value as JSON with sorted keys.
func CanonicalText(value any) string { return formatValue(toTree(value)) }

// PrefixFields prefixes the path of each field.
func PrefixFields(path string, fields []api.FieldChange) []api.FieldChange {
	for i := range fields {
		fields[i].Path = joinPath(path, fields[i].Path)
	}
	return fields
}

// SettingsDiff is Diff for a cluster's settings, with logging compared by log type.
func SettingsDiff(want, live api.ClusterSettings) []api.FieldChange {
	logs := func(s api.ClusterSettings) map[types.LogType]bool {
		enabled := map[types.LogType]bool{}
		for _, setup := range s.Logging.ClusterLogging {
			for _, kind := range setup.Types {
				enabled[kind] = ptr.Deref(setup.Enabled, false)
			}
		}
		return enabled
	}
	fields := PrefixFields("logging", Diff(logs(want), logs(live)))
	want.Logging = api.Logging{}
	return append(fields, Diff(want, live)...)
}
