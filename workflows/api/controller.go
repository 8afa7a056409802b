package api

// Controller says how to recognize a controller, and which Kubernetes versions each of its versions supports.
type Controller struct {
	Name   string   `json:"name" schema:"required" doc:"An entry with a built-in entry's name replaces it."`
	Source string   `json:"source,omitempty" doc:"Where the versions were read, such as a URL."`
	Read   string   `json:"read,omitempty" doc:"When they were read, such as 2026-12-31."`
	Images []string `json:"images" schema:"required" doc:"How its image's repository ends, with no registry or tag, such as karpenter/controller."`

	VersionFromLabel bool `json:"versionFromLabel,omitempty" doc:"Its version is the app.kubernetes.io/version label, and never the image's tag."`
	SameMinor        bool `json:"sameMinor,omitempty" doc:"In place of versions: its 1.N is tested only on Kubernetes 1.N."`

	Versions []ControllerVersion `json:"versions,omitempty" doc:"Oldest first. Each row holds until the next."`
	Through  string              `json:"through,omitempty" doc:"The newest minor that the last row covers, if that is not its own. Later ones are unknown."`
}

// ControllerVersion is the Kubernetes versions that a controller supports, from one of its versions on.
type ControllerVersion struct {
	From     string       `json:"from" schema:"required" doc:"The controller's version, such as \"1.6\" or \"1.0.5\"."`
	Requires VersionRange `json:"requires,omitzero" doc:"A hop outside this range is blocked."`
	Tested   VersionRange `json:"tested,omitzero" doc:"A hop outside this range gets a warning."`
}

// VersionRange is a range of Kubernetes minors that includes its ends. Either end may be open.
type VersionRange struct {
	Min Version `json:"min,omitempty"`
	Max Version `json:"max,omitempty"`
}

// Contains reports whether a minor is in the range.
func (r VersionRange) Contains(v Version) bool { return r.Min <= v && (r.Max == 0 || v <= r.Max) }
