package config

import (
	"fmt"
	"strings"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

// Kind returns the file's kind. If that is missing or misspelled, it goes by the file's fields.
func (f File) Kind() string {
	var header struct {
		Kind   string     `json:"kind"`
		Name   string     `json:"name"`
		Stages []struct{} `json:"stages"`
		Hooks  []struct{} `json:"hooks"`
	}
	_, _ = strict.YAML(f.data, &header) // The kind's own loader reports the problems.
	switch {
	case header.Kind == api.ClusterKind, header.Kind == api.FleetKind, header.Kind == api.UpgradeKind:
		return header.Kind
	case len(header.Stages) > 0:
		return api.FleetKind
	case len(header.Hooks) > 0 && header.Name == "", strings.EqualFold(header.Kind, api.UpgradeKind):
		return api.UpgradeKind
	}
	return api.ClusterKind
}

// wrongKindError names the command that takes a file of a kind.
func (f File) wrongKindError(kind string) error {
	return fmt.Errorf("%s: this is %s", f.path, map[string]string{
		api.ClusterKind: "a cluster file; give it to: eksflow apply",
		api.FleetKind:   "a fleet file; give it to: eksflow fleet upgrade",
		api.UpgradeKind: "an upgrade file; give it to: eksflow upgrade NAME -f",
	}[kind])
}
