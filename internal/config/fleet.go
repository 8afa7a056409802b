package config

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// IsFleet reports whether the file's kind is Fleet or, if its kind is misspelled, whether it has stages.
func (f File) IsFleet() bool {
	var header struct {
		Kind   string     `json:"kind"`
		Stages []struct{} `json:"stages"`
	}
	_, _ = strict.YAML(f.data, &header) // Cluster or Fleet reports the problems.
	return header.Kind == api.FleetKind || header.Kind != api.ClusterKind && len(header.Stages) > 0
}

// Fleet returns the file as a fleet, or every problem in it.
func (f File) Fleet() (api.Fleet, error) {
	var fleet api.Fleet
	lines, problems := strict.YAML(f.data, &fleet)
	switch {
	case lines == nil:
		return fleet, problems.In(f.path, nil)
	case fleet.Kind == api.ClusterKind:
		return fleet, fmt.Errorf("%s: this is a cluster file; give it to: eksflow apply", f.path)
	case len(lines) == 0, fleet.APIVersion != api.APIVersion && fleet.Kind != api.FleetKind && len(problems) > 0:
		return fleet, fmt.Errorf("%s: this is not a fleet file, which begins with apiVersion: %s and kind: %s", f.path,
			api.APIVersion, api.FleetKind)
	}
	requireAPIVersionAndKind(&problems, fleet.APIVersion, fleet.Kind, api.FleetKind)
	for _, p := range validate.Fleet(fleet) {
		problems.Add(p.Path, "%s", p.Message)
	}
	return fleet, problems.In(f.path, lines).Err()
}
