package config

import (
	"fmt"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// Upgrade returns the file as an upgrade's options, with its values files merged in, or every problem in it.
func (f File) Upgrade(options Options) (api.Upgrade, error) {
	var file api.Upgrade
	lines, problems := strict.YAML(f.data, &file)
	switch {
	case lines == nil:
		return file, problems.In(f.path, nil)
	case file.Kind == api.ClusterKind, file.Kind == api.FleetKind:
		return file, f.wrongKindError(file.Kind)
	case len(lines) == 0, file.APIVersion != api.APIVersion && file.Kind != api.UpgradeKind && len(problems) > 0:
		return file, fmt.Errorf("%s: this is not an upgrade file, which begins with apiVersion: %s and kind: %s",
			f.path, api.APIVersion, api.UpgradeKind)
	}
	l := f.newLoader(options, problems)
	requireAPIVersionAndKind(&l.problems, file.APIVersion, file.Kind, api.UpgradeKind)
	l.add(validate.Upgrade(file))
	l.loadUpgrade("", &file.UpgradeOptions, lines)
	return file, l.problems.In(f.path, lines).Err()
}

// loadUpgrade merges the values files of an upgrade's releases, and reports its literal secrets. prefix is its path.
func (l *loader) loadUpgrade(prefix string, o *api.UpgradeOptions, lines strict.Lines) {
	for i := range o.Releases {
		if release := &o.Releases[i]; len(release.ValuesFiles) > 0 && len(l.problems) == 0 {
			l.mergeValues(fmt.Sprintf("%sreleases[%d]", prefix, i), release)
		}
	}
	l.checkLiteralSecrets(prefix, api.Cluster{Releases: o.Releases}, lines)
	l.add(validate.StrategySecrets(prefix, o.UpgradeStrategy, l.Encrypted))
}
