package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

// Action is one thing that a run will do. A workflow's stages decide when.
type Action struct {
	// ID is unique in a plan, and the same in every plan that has the action.
	ID     string   `json:"id,omitempty"`
	Kind   Kind     `json:"kind,omitempty"`
	Target Resource `json:"target,omitzero"`
	// Hop is set if the action is part of an upgrade's or a rollback's hop.
	Hop spec.Version `json:"hop,omitempty"`
	// BeforeUpgrade is set on an item that goes before the hops.
	BeforeUpgrade bool `json:"beforeUpgrade,omitempty"`
	// After has the IDs of the actions of the same stage that must finish first.
	After []string `json:"after,omitempty"`
	// Intent is what the action's activity is told. Its type is the kind's.
	Intent  json.RawMessage `json:"intent,omitempty"`
	Deletes Deletes         `json:"deletes,omitzero"`
	Change
	// Digest covers the intent, less what drifts.
	Digest string `json:"digest,omitempty"`
}

// Change is an action as a person reads it. None of it is in the plan's hash.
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

// Kind says what an action does, such as "nodegroup.roll".
type Kind string

// KindOf is a Kind with the type of its intent.
type KindOf[Intent any] Kind

// drifting is an intent with parts that change by themselves, such as a list of host names.
type drifting interface {
	// stable returns the intent without them, for the hash.
	stable() any
}

// New makes an action. Where one target has several of a kind, the qualifiers tell their IDs apart.
func (k KindOf[Intent]) New(target Resource, intent Intent, change Change, qualifiers ...string) Action {
	var hashed any = intent
	if d, ok := hashed.(drifting); ok {
		hashed = d.stable()
	}
	parts := slices.DeleteFunc(append([]string{string(k), target.Name}, qualifiers...), func(s string) bool { return s == "" })
	return Action{
		ID: strings.Join(parts, "/"), Kind: Kind(k), Target: target, Change: change,
		Intent: encode(intent), Digest: digestOf(string(encode(hashed))),
	}
}

// Is is true of an action of this kind.
func (k KindOf[Intent]) Is(a Action) bool { return a.Kind == Kind(k) }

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

// Deleting returns the action with what it deletes.
func (a Action) Deleting(deletes Deletes) Action {
	a.Deletes = deletes
	return a
}

// fingerprint is the action's share of the plan's hash.
func (a Action) fingerprint() string {
	return digestOf(a.ID, string(a.Kind), string(a.Target.Part), a.Target.Name, fmt.Sprint(int(a.Hop), a.BeforeUpgrade),
		digestOf(slices.Sorted(slices.Values(a.After))...), a.Digest, a.Deletes.digest())
}

//workflowcheck:ignore
func encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Intents are plain values, and their raw parts came from valid JSON.
	}
	return data
}
