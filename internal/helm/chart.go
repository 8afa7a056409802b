// Package helm is the only importer of Helm.
package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/repo"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

func init() {
	loader.MaxDecompressedChartSize, loader.MaxDecompressedFileSize = spec.MaxItemSize, spec.MaxItemSize
}

// Chart is a chart's archive. Helm changes a loaded chart as it works, so each use loads it anew.
type Chart []byte

func (c Chart) load() (*chart.Chart, error) {
	loaded, err := loadArchive(c)
	if err == nil {
		err = installable(loaded)
	}
	if err != nil {
		return nil, problem.New(problem.BadInput, "the chart cannot be used: %v", err)
	}
	return loaded, nil
}

func installable(loaded *chart.Chart) error {
	if loaded.Metadata.Type == "library" {
		return errors.New("it is a library chart")
	}
	if err := action.CheckDependencies(loaded, loaded.Metadata.Dependencies); err != nil {
		return fmt.Errorf("%w; run helm dependency build", err)
	}
	return nil
}

// Pack reads a chart's folder or archive. The same files give the same bytes.
// It also returns the templates that have no template in them, by name.
func Pack(path string) (Chart, map[string][]byte, error) {
	loaded, err := loadPath(path)
	if err == nil {
		err = installable(loaded)
	}
	if err != nil {
		return nil, nil, err
	}
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	archive := tar.NewWriter(zip)
	plain, size := map[string][]byte{}, 0
	for _, file := range slices.SortedFunc(slices.Values(loaded.Raw), func(a, b *chart.File) int { return strings.Compare(a.Name, b.Name) }) {
		if size += len(file.Data); size > spec.MaxItemSize {
			return nil, nil, fmt.Errorf("it is larger than the limit of %d MiB for one chart; list what it does not need in .helmignore", spec.MaxItemSize>>20)
		}
		if err := archive.WriteHeader(&tar.Header{Name: "chart/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))}); err != nil {
			return nil, nil, err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return nil, nil, err
		}
		if strings.Contains(file.Name, "templates/") && !bytes.Contains(file.Data, []byte("{{")) {
			plain[file.Name] = file.Data
		}
	}
	err = errors.Join(archive.Close(), zip.Close())
	return out.Bytes(), plain, err
}

// Facts are what a chart says of itself.
type Facts struct {
	// Label is the name and version, as helm list shows them.
	Label string
	// KubeVersion is the range of Kubernetes versions that it supports, if it gives one.
	KubeVersion string
	// CRDs are the files in crds/, those of enabled subcharts included.
	CRDs [][]byte
}

// Read loads the chart, and so proves that it can be.
func (c Chart) Read(values Values) (Facts, error) {
	loaded, err := c.load()
	if err != nil {
		return Facts{}, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return Facts{}, problem.New(problem.BadInput, "the chart's dependencies cannot be worked out: %v", err)
	}
	facts := Facts{Label: labelOf(loaded), KubeVersion: loaded.Metadata.KubeVersion}
	for _, crd := range loaded.CRDObjects() {
		facts.CRDs = append(facts.CRDs, crd.File.Data)
	}
	return facts, nil
}

func labelOf(c *chart.Chart) string { return c.Name() + "-" + c.Metadata.Version }

// Find looks a chart up in a repository's index, and returns its address and its digest, if the index has one.
func Find(index []byte, repository, name, version string) (address, digest string, err error) {
	if err := strict.CheckAnchors(index); err != nil {
		return "", "", problem.New(problem.BadInput, "the index of %s: %v", repository, err)
	}
	var file repo.IndexFile
	if err := yaml.Unmarshal(index, &file); err != nil || file.Entries == nil {
		return "", "", problem.New(problem.BadInput, "%s has no valid index.yaml; check that it is a chart repository", repository)
	}
	file.Entries = map[string]repo.ChartVersions{
		name: slices.DeleteFunc(file.Entries[name], func(v *repo.ChartVersion) bool { return v == nil || v.Metadata == nil }),
	}
	file.SortEntries()
	found, err := file.Get(name, version)
	if err != nil || len(found.URLs) == 0 {
		return "", "", problem.New(problem.BadInput, "%s has no chart %s at version %s; see helm search repo --versions", repository, name, version)
	}
	if found.Digest != "" {
		digest = "sha256:" + strings.TrimPrefix(found.Digest, "sha256:")
	}
	address, err = chartAddress(repository, found.URLs[0])
	return address, digest, err
}

// chartAddress resolves an address in an index. As in Helm, a relative one keeps the repository's query.
func chartAddress(repository, listed string) (string, error) {
	base, query, signed := strings.Cut(repository, "?")
	address, err := repo.ResolveReferenceURL(base, listed)
	switch {
	case err != nil, secrets.Mentioned(address): // The download would send that secret to whoever wrote the index.
		return "", problem.New(problem.BadInput, "%s lists a chart at %s, which is not a web address", repository, listed)
	case signed && address != listed && strings.HasPrefix(address, origin(base)):
		address += "?" + query
	}
	return address, nil
}

// origin is an address up to the slash after its host.
func origin(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	host, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + host + "/"
}

// Values are a release's settings, whose shape only the chart knows.
type Values = map[string]any

// MergeValues lays one set of values over another, as helm does with several files.
func MergeValues(under, over Values) Values {
	merged := maps.Clone(under)
	if merged == nil {
		merged = Values{}
	}
	for key, value := range over {
		below, isTable := merged[key].(Values)
		if above, alsoTable := value.(Values); isTable && alsoTable {
			value = MergeValues(below, above)
		}
		merged[key] = value
	}
	return merged
}
