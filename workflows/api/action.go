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

// Deletes is everything that one action deletes: directly, through Helm or by a cascade.
type Deletes struct {
	// Objects lists every deletion of data, and as many others as fit in the plan.
	Objects []Deletion `json:"objects,omitempty"`
	// More has the approval keys of the deletions that did not fit.
	More  []string     `json:"more,omitempty"`
	Rules []DeleteRule `json:"rules,omitempty"`
}

// Field is one value that changes. From is empty if the value is added, To if it is removed, and both if a whole
// object is removed.
type Field struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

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

func (f Field) String() string {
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

// ResourceRef names a Kubernetes object, under any version of its API, or an AWS resource.
type ResourceRef struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (r ResourceRef) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Deletion is one object or resource that will be deleted.
type Deletion struct {
	ResourceRef
	// Via names the deletion that cascades to this one. It is empty for a direct delete.
	Via string `json:"via,omitempty"`
	// Data says why the object holds data. It is empty if it holds none.
	Data string `json:"data,omitempty"`
}

// DeleteRule approves deletes of objects that come and go, and so cannot be named in a plan.
type DeleteRule string
