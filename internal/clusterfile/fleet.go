package clusterfile

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// File is a file's text, read once, since standard input cannot be read twice.
type File struct {
	path string
	data []byte
}

// Read takes a path of - for standard input.
func Read(path string) (File, error) {
	data, err := readFile(path, spec.MaxFileSize, "move inline objects and values into files of their own, or split a fleet")
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return File{path, data}, nil
}

// IsFleet goes by the file's kind or, where that is misspelt, by its having stages.
func (f File) IsFleet() bool {
	var head struct {
		Kind   string     `json:"kind"`
		Stages []struct{} `json:"stages"`
	}
	_, _ = strict.YAML(f.data, &head) // Cluster or Fleet reports the mistakes.
	return head.Kind == spec.FleetKind || head.Kind != spec.ClusterKind && len(head.Stages) > 0
}

// Fleet returns the file as a fleet, or every mistake in it.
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
	requireHead(&problems, fleet.APIVersion, fleet.Kind, spec.FleetKind)
	for _, p := range fleet.Check() {
		problems.Add(p.Path, "%s", p.Message)
	}
	return fleet, problems.In(f.path, lines).Err()
}

func requireHead(ps *strict.Problems, apiVersion, kind, want string) {
	if apiVersion == "" {
		ps.Add("apiVersion", "is missing; give %s", spec.APIVersion)
	}
	if kind == "" {
		ps.Add("kind", "is missing; give %s", want)
	}
}
