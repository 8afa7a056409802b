package helm

import (
	"net/url"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/repo"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
)

// FindInIndex looks up a chart in a repository's index, and returns its URL and, if the index has one, its digest.
func FindInIndex(index []byte, repository, name, version string) (address, digest string, err error) {
	if err := strict.CheckAnchors(index); err != nil {
		return "", "", problem.New(problem.BadInput, "the index of %s: %v", repository, err)
	}
	var file repo.IndexFile
	if err := yaml.Unmarshal(index, &file); err != nil || file.Entries == nil {
		return "", "", problem.New(problem.BadInput,
			"%s has no valid index.yaml; check that it is a chart repository", repository)
	}
	file.Entries = map[string]repo.ChartVersions{
		name: slices.DeleteFunc(file.Entries[name], func(v *repo.ChartVersion) bool {
			return v == nil || v.Metadata == nil
		}),
	}
	file.SortEntries()
	found, err := file.Get(name, version)
	if err != nil || len(found.URLs) == 0 {
		return "", "", problem.New(problem.BadInput,
			"%s has no chart %s at version %s; see helm search repo --versions", repository, name, version)
	}
	if found.Digest != "" {
		digest = "sha256:" + strings.TrimPrefix(found.Digest, "sha256:")
	}
	address, err = resolveChartURL(repository, found.URLs[0])
	return address, digest, err
}

// resolveChartURL resolves a URL from an index. As in Helm, a relative one keeps the repository's query.
func resolveChartURL(repository, listed string) (string, error) {
	base, query, hasQuery := strings.Cut(repository, "?")
	address, err := repo.ResolveReferenceURL(base, listed)
	switch {
	// A secret reference here would send that secret to the index's author.
	case err != nil, secrets.HasReference(address):
		return "", problem.New(problem.BadInput,
			"%s lists a chart at %s, which is not a web address", repository, listed)
	case hasQuery && address != listed && SameOrigin(address, base):
		address += "?" + query
	}
	return address, nil
}

// SameOrigin reports whether two URLs have the same scheme, host and port. A repository's credentials are sent
// only to its own origin.
func SameOrigin(a, b string) bool {
	first, err := url.Parse(a)
	if err != nil {
		return false
	}
	second, err := url.Parse(b)
	return err == nil && first.Scheme == second.Scheme && first.Host == second.Host
}
