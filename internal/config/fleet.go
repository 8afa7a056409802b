package config

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// Fleet returns the file as a fleet, or every problem in it.
func (f File) Fleet(options Options) (api.Fleet, error) {
	var fleet api.Fleet
	lines, problems := strict.YAML(f.data, &fleet)
	switch {
	case lines == nil:
		return fleet, problems.In(f.path, nil)
	case fleet.Kind == api.ClusterKind, fleet.Kind == api.UpgradeKind:
		return fleet, f.wrongKindError(fleet.Kind)
	case len(lines) == 0, fleet.APIVersion != api.APIVersion && fleet.Kind != api.FleetKind && len(problems) > 0:
		return fleet, fmt.Errorf("%s: this is not a fleet file, which begins with apiVersion: %s and kind: %s", f.path,
			api.APIVersion, api.FleetKind)
	}
	l := f.newLoader(options, problems)
	requireAPIVersionAndKind(&l.problems, fleet.APIVersion, fleet.Kind, api.FleetKind)
	l.add(validate.Fleet(fleet))
	l.loadUpgrade("upgrade.", &fleet.Upgrade.UpgradeOptions, lines)
	return fleet, l.problems.In(f.path, lines).Err()
}
