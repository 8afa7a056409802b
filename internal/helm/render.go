package helm

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/releaseutil"

	"github.com/eksflow/eksflow/internal/spec"
)

// LooksAtCluster is true if a failure of Render may be only for want of one.
func (c Chart) LooksAtCluster() bool {
	loaded, err := c.load()
	return err == nil && looksAtCluster(loaded)
}

var clusterQuery = regexp.MustCompile(`\blookup\s|\.Capabilities\.APIVersions|\.Release\.IsUpgrade`)

func looksAtCluster(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Templates, func(file *chart.File) bool { return clusterQuery.Match(file.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), looksAtCluster)
}

var templateFailure = regexp.MustCompile(`execution error|template: |parse error|specifications of the schema`)

// FromTemplate is true of an error that a chart worded, and may have put anything in.
func FromTemplate(err error) bool { return err != nil && templateFailure.MatchString(err.Error()) }

// Render checks the values and runs the templates, without a cluster. Functions that look into one find nothing.
func (c Chart) Render(namespace, name string, values Values, version spec.Version) error {
	loaded, err := c.load()
	if err != nil {
		return err
	}
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return err
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.KubeVersion = chartutil.KubeVersion{Version: "v" + version.String() + ".0", Major: "1", Minor: strconv.Itoa(int(version))}
	scope, err := chartutil.ToRenderValues(loaded, values, chartutil.ReleaseOptions{Name: name, Namespace: namespace, Revision: 1, IsInstall: true}, capabilities)
	if err != nil {
		return err
	}
	files, err := engine.Render(loaded, scope)
	if err != nil {
		return err
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	_, _, err = releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	return err
}
