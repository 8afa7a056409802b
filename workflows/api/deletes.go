package api

// Deletes is everything that one action deletes: directly, through Helm or by a cascade.
type Deletes struct {
	// Objects lists every deletion of data, and as many others as fit in the plan.
	Objects []Deletion `json:"objects,omitempty"`
	// More has the approval keys of the deletions that did not fit.
	More  []string     `json:"more,omitempty"`
	Rules []DeleteRule `json:"rules,omitempty"`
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

// ResourceRef names a Kubernetes object, under any version of its API, or an AWS resource.
type ResourceRef struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String returns "KIND NAME" or "KIND NAMESPACE/NAME".
func (r ResourceRef) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}
