package controllers

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

const (
	nameLabel    = "app.kubernetes.io/name"
	versionLabel = "app.kubernetes.io/version"
)

// Match is a controller that a workload runs.
type Match struct {
	Controller *api.Controller
	Version    Version
	// ByLabel is set if only the workload's name label matched, as it also does on a chart's other components.
	ByLabel bool
}

// Recognize returns the controller that a workload with these labels and container images runs.
func (t Table) Recognize(labels map[string]string, images []string) (Match, bool) {
	labelled := ParseVersion(labels[versionLabel])
	for position, image := range images {
		repository, tag := splitImage(image)
		plain := variant.ReplaceAllString(repository, "")
		for i := range t {
			c := &t[i]
			if !hasRepository(c, repository, plain, labels[nameLabel] == c.Name) {
				continue
			}
			// A chart's label keeps its version when the image is overridden, so the tag comes first.
			match := Match{Controller: c, Version: ParseVersion(tag)}
			if c.VersionFromLabel {
				match.Version = labelled
			} else if position == 0 || labels[nameLabel] == c.Name { // A label does not describe a sidecar.
				match.Version = cmp.Or(match.Version, labelled)
			}
			return match, true
		}
	}
	if i := slices.IndexFunc(t, func(c api.Controller) bool { return c.Name == labels[nameLabel] }); i >= 0 {
		return Match{Controller: &t[i], Version: labelled, ByLabel: true}, true
	}
	return Match{}, false
}

// variant matches what a rebuild or a single-architecture image adds to a repository's name.
var variant = regexp.MustCompile(`(-(fips|amd64|arm64))+$`)

// splitImage returns an image's repository and tag, and drops its digest.
func splitImage(image string) (repository, tag string) {
	repository, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return repository[:colon], repository[colon+1:]
	}
	return repository, ""
}

// hasRepository reports whether a repository is one of a controller's, under any registry and prefix. plain is the
// repository without its variant. With named set, the last part of the path is enough.
func hasRepository(c *api.Controller, repository, plain string, named bool) bool {
	return slices.ContainsFunc(c.Images, func(pattern string) bool {
		return endsWith(repository, pattern) || endsWith(plain, pattern) || named && endsWith(plain, path.Base(pattern))
	})
}

var flatten = strings.NewReplacer("/", "-", "_", "-").Replace

// endsWith reports whether a repository's path ends with a pattern. Some mirrors have no nested paths, and join the
// parts with hyphens. A pattern of one part is never matched so, or metrics-server would match game-metrics-server.
func endsWith(repository, pattern string) bool {
	if !strings.Contains(pattern, "/") {
		return path.Base(repository) == pattern
	}
	return strings.HasSuffix("-"+flatten(repository), "-"+flatten(pattern))
}
