package api

import "encoding/json"

// Point is a place in a hop at which releases move and hooks run.
type Point string

// The points, in the order in which a hop reaches them. Add-ons are updated between the second and the third.
const (
	BeforeControlPlane Point = "beforeControlPlane"
	AfterControlPlane  Point = "afterControlPlane"
	BeforeNodes        Point = "beforeNodes"
	AfterNodes         Point = "afterNodes"
)

// Values lists the points in order.
func (Point) Values() []Point {
	return []Point{BeforeControlPlane, AfterControlPlane, BeforeNodes, AfterNodes}
}

// Hook is one of the user's own steps in a hop. It has one of Job, URL and WaitFor.
type Hook struct {
	Name     string          `json:"name" schema:"required"`
	When     Point           `json:"when" schema:"required"`
	Versions []Version       `json:"versions,omitempty" doc:"The hops in which it runs. Every hop, if left out."`
	Job      json.RawMessage `json:"job,omitempty" doc:"A Kubernetes Job, which runs once in each hop."`
	URL      string          `json:"url,omitempty" doc:"Gets a POST from the worker, and must answer with 2xx."`
	Token    string          `json:"token,omitempty" doc:"A secret reference to the url's bearer token."`
	WaitFor  *WaitFor        `json:"waitFor,omitempty" doc:"A change that somebody else makes, such as a merge that GitOps syncs."`
	Timeout  Duration        `json:"timeout,omitempty" doc:"How long to wait for it, such as 4h."`
}

// WaitFor is a state of one object. ${cluster}, ${hop} and ${point} in its name and value are replaced.
type WaitFor struct {
	ObjectRef
	Field     string `json:"field,omitempty" doc:"A JSONPath, such as .status.sync.revision."`
	Value     string `json:"value,omitempty" doc:"What the field must equal."`
	Condition string `json:"condition,omitempty" doc:"The type of a condition that must be True, such as Ready."`
}
