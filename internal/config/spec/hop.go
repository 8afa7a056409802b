package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// ReleaseKey returns NAMESPACE/NAME, with the release's name in Helm.
func ReleaseKey(r api.Release) string { return r.Namespace + "/" + r.HelmName() }

// FindRelease returns the release with a key, and reports whether there is one.
func FindRelease(releases []api.Release, key string) (api.Release, bool) {
	i := slices.IndexFunc(releases, func(r api.Release) bool { return ReleaseKey(r) == key })
	if i < 0 {
		return api.Release{}, false
	}
	return releases[i], true
}

// MovingReleases returns the releases that have a chart version for each minor.
func MovingReleases(releases []api.Release) []api.Release {
	return slices.DeleteFunc(slices.Clone(releases), func(r api.Release) bool { return len(r.Versions) == 0 })
}

// PointOf returns where in a hop a release moves.
func PointOf(r api.Release) api.Point { return cmp.Or(r.When, api.BeforeControlPlane) }

// PointRank returns a point's place in a hop, or -1 if it is not a point.
func PointRank(point api.Point) int { return slices.Index(point.Values(), point) }

// RunsIn reports whether a hook is for a hop.
func RunsIn(hook api.Hook, hop api.Version) bool {
	return len(hook.Versions) == 0 || slices.Contains(hook.Versions, hop)
}

// ExpandWait replaces the placeholders in a waitFor hook, and gives a workload its default namespace.
func ExpandWait(wait api.WaitFor, cluster string, hop api.Version, point api.Point) api.WaitFor {
	placeholders := strings.NewReplacer("${cluster}", cluster, "${hop}", hop.String(), "${point}", string(point))
	wait.Name = placeholders.Replace(wait.Name)
	wait.Value = placeholders.Replace(wait.Value)
	if wait.APIVersion == "apps/v1" {
		wait.Namespace = cmp.Or(wait.Namespace, "default")
	}
	return wait
}

// FieldTemplate returns a waitFor hook's field as a JSONPath template. Its braces and its first dot are optional.
func FieldTemplate(field string) string {
	if strings.HasPrefix(field, "{") {
		return field
	}
	return "{." + strings.TrimPrefix(field, ".") + "}"
}
