package clusterfile

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// IsFleet reports whether the file's kind is Fleet or, if its kind is misspelled, whether it has stages.
func (f File) IsFleet() bool {
	var header struct {
		Kind   string     `json:"kind"`
		Stages []struct{} `json:"stages"`
	}
	_, _ = strict.YAML(f.data, &header) // Cluster or Fleet reports the problems.
	return header.Kind == spec.FleetKind || header.Kind != spec.ClusterKind && len(header.Stages) > 0
}

// Fleet returns the file as a fleet, or every problem in it.
func (f File) Fleet() (spec.Fleet, error) {
	var fleet spec.Fleet
	lines, problems := strict.YAML(f.data, &fleet)
	switch {
	case lines == nil:
		return fleet, problems.In(f.path, nil)
	case fleet.Kind == spec.ClusterKind:
		return fleet, fmt.Errorf("%s: this is a cluster file; give it to: eksflow apply", f.path)
	case len(lines) == 0, fleet.APIVersion != spec.APIVersion && fleet.Kind != spec.FleetKind && len(problems) > 0:
		return fleet, fmt.Errorf("%s: this is not a fleet file, which begins with apiVersion: %s and kind: %s", f.path, spec.APIVersion, spec.FleetKind)
	}
	requireAPIVersionAndKind(&problems, fleet.APIVersion, fleet.Kind, spec.FleetKind)
	for _, p := range fleet.Check() {
		problems.Add(p.Path, "%s", p.Message)
	}
	return fleet, problems.In(f.path, lines).Err()
}
