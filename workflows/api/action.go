package api

import "encoding/json"

// Action is one step that a run will carry out. The workflow's stages decide the order.
type Action struct {
	// ID is unique in a plan, and the same in every plan that has the action.
	ID     string     `json:"id,omitempty"`
	Kind   ActionKind `json:"kind,omitempty"`
	Target Resource   `json:"target,omitzero"`
	// Hop is set if the action is part of an upgrade's or a rollback's hop.
	Hop Version `json:"hop,omitempty"`
	// When is set on a release that moves, or a hook that runs, at a point of its hop.
	When Point `json:"when,omitempty"`
	// BeforeUpgrade is set on an item that is applied before the hops.
	BeforeUpgrade bool `json:"beforeUpgrade,omitempty"`
	// After has the IDs of the actions of the same stage that must finish first.
	After []string `json:"after,omitempty"`
	// Intent is the input of the action's activity. Its Go type depends on Kind.
	Intent  json.RawMessage `json:"intent,omitempty"`
	Deletes Deletes         `json:"deletes,omitzero"`
	Change
	Estimate ActionEstimate `json:"estimate,omitzero"`
	// Digest is a hash of the intent, without the parts that drift.
	Digest string `json:"digest,omitempty"`
}

// ActionKind says what an action does, such as "nodegroup.roll".
type ActionKind string

// Change describes an action for display. None of it is in the plan's hash.
type Change struct {
	Title string `json:"title"`
	// Disruptive actions move or restart workloads.
	Disruptive bool `json:"disruptive,omitempty"`
	// OneWay actions cannot simply be undone.
	OneWay bool          `json:"oneWay,omitempty"`
	Fields []FieldChange `json:"fields,omitempty"`
	// More counts the fields that are left out to keep the plan small.
	More int `json:"more,omitempty"`
}

// String returns the title, marked if the action is one-way or disruptive.
func (c Change) String() string {
	line := c.Title
	if c.OneWay {
		line += " [one-way]"
	}
	if c.Disruptive {
		line += " [disruptive]"
	}
	return line
}

// FieldChange is one value that changes. From is empty if the value is added, To if it is removed, and both if a whole
// object is removed.
type FieldChange struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// String returns a line of a diff, which starts with +, - or ~.
func (f FieldChange) String() string {
	switch {
	case f.From == "" && f.To == "":
		return "- " + f.Path
	case f.From == "":
		return "+ " + f.Path + ": " + f.To
	case f.To == "":
		return "- " + f.Path + ": " + f.From
	}
	return "~ " + f.Path + ": " + f.From + " -> " + f.To
}
