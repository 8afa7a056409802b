package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// KindOf is an ActionKind together with the Go type of its intent. Declaring one, in any package, defines a new kind.
type KindOf[Intent any] api.ActionKind

// DriftingIntent is an intent with parts that change on their own, such as a list of host names.
type DriftingIntent interface {
	// Stable returns the intent without those parts, for the plan's hash.
	Stable() any
}

// New returns an action of this kind. Qualifiers make the ID unique where one target has several.
func (k KindOf[Intent]) New(target api.Resource, intent Intent, change api.Change, qualifiers ...string) api.Action {
	var hashed any = intent
	if d, ok := hashed.(DriftingIntent); ok {
		hashed = d.Stable()
	}
	parts := slices.DeleteFunc(append([]string{string(k), target.Name}, qualifiers...),
		func(s string) bool { return s == "" })
	return api.Action{
		ID: strings.Join(parts, "/"), Kind: api.ActionKind(k), Target: target, Change: change,
		Intent: MustEncode(intent), Digest: Digest(string(MustEncode(hashed))),
	}
}

// Is reports whether an action is of this kind.
func (k KindOf[Intent]) Is(a api.Action) bool { return a.Kind == api.ActionKind(k) }

// IntentOf decodes the intent of an action of this kind.
//
//workflowcheck:ignore
func (k KindOf[Intent]) IntentOf(a api.Action) (intent Intent, err error) {
	if !k.Is(a) {
		return intent, fmt.Errorf("action %s is not of kind %s", a.ID, k)
	}
	err = json.Unmarshal(a.Intent, &intent)
	return intent, err
}

// WithDeletes returns the action with its deletions set.
func WithDeletes(a api.Action, deletes api.Deletes) api.Action {
	a.Deletes = deletes
	return a
}

// actionDigest returns the action's contribution to the plan's hash.
func actionDigest(a api.Action) string {
	return Digest(a.ID, string(a.Kind), string(a.Target.Kind), a.Target.Name, fmt.Sprint(int(a.Hop), a.BeforeUpgrade),
		Digest(slices.Sorted(slices.Values(a.After))...), a.Digest, deletesDigest(a.Deletes))
}

// MustEncode returns the JSON of an intent or another plain value.
//
//workflowcheck:ignore
func MustEncode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Intents are plain values, and their raw parts came from valid JSON.
	}
	return data
}
