package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

// Action is one step that a run will carry out. The workflow's stages decide the order.
type Action struct {
	// ID is unique in a plan, and the same in every plan that has the action.
	ID     string     `json:"id,omitempty"`
	Kind   ActionKind `json:"kind,omitempty"`
	Target Resource   `json:"target,omitzero"`
	// Hop is set if the action is part of an upgrade's or a rollback's hop.
	Hop spec.Version `json:"hop,omitempty"`
	// BeforeUpgrade is set on an item that is applied before the hops.
	BeforeUpgrade bool `json:"beforeUpgrade,omitempty"`
	// After has the IDs of the actions of the same stage that must finish first.
	After []string `json:"after,omitempty"`
	// Intent is the input of the action's activity. Its Go type depends on Kind.
	Intent  json.RawMessage `json:"intent,omitempty"`
	Deletes Deletes         `json:"deletes,omitzero"`
	Change
	// Digest is a hash of the intent, without the parts that drift.
	Digest string `json:"digest,omitempty"`
}

// Change describes an action for display. None of it is in the plan's hash.
type Change struct {
	Title string `json:"title"`
	// Disruptive actions move or restart workloads.
	Disruptive bool `json:"disruptive,omitempty"`
	// OneWay actions cannot simply be undone.
	OneWay bool    `json:"oneWay,omitempty"`
	Fields []Field `json:"fields,omitempty"`
	// More counts the fields that are left out to keep the plan small.
	More int `json:"more,omitempty"`
}

// ActionKind says what an action does, such as "nodegroup.roll".
type ActionKind string

// KindOf is an ActionKind together with the Go type of its intent. Declaring one, in any package, defines a new kind.
type KindOf[Intent any] ActionKind

// DriftingIntent is an intent with parts that change on their own, such as a list of host names.
type DriftingIntent interface {
	// Stable returns the intent without those parts, for the plan's hash.
	Stable() any
}

// New returns an action of this kind. Qualifiers make the ID unique where one target has several.
func (k KindOf[Intent]) New(target Resource, intent Intent, change Change, qualifiers ...string) Action {
	var hashed any = intent
	if d, ok := hashed.(DriftingIntent); ok {
		hashed = d.Stable()
	}
	parts := slices.DeleteFunc(append([]string{string(k), target.Name}, qualifiers...), func(s string) bool { return s == "" })
	return Action{
		ID: strings.Join(parts, "/"), Kind: ActionKind(k), Target: target, Change: change,
		Intent: MustEncode(intent), Digest: Digest(string(MustEncode(hashed))),
	}
}

// Is reports whether an action is of this kind.
func (k KindOf[Intent]) Is(a Action) bool { return a.Kind == ActionKind(k) }

// IntentOf decodes the intent of an action of this kind.
//
//workflowcheck:ignore
func (k KindOf[Intent]) IntentOf(a Action) (intent Intent, err error) {
	if !k.Is(a) {
		return intent, fmt.Errorf("action %s is not of kind %s", a.ID, k)
	}
	err = json.Unmarshal(a.Intent, &intent)
	return intent, err
}

// WithDeletes returns the action with its deletions set.
func WithDeletes(a Action, deletes Deletes) Action {
	a.Deletes = deletes
	return a
}

// actionDigest returns the action's contribution to the plan's hash.
func actionDigest(a Action) string {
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
