// Package helm loads and renders charts, reads and writes release history, and computes Helm's three-way merge. It is
// the only package that imports Helm's library.
package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
)

func init() {
	loader.MaxDecompressedChartSize = spec.MaxItemSize
	loader.MaxDecompressedFileSize = spec.MaxItemSize
}

// Chart is a chart archive. Helm modifies a loaded chart while rendering, so each use loads it again.
type Chart []byte

func (c Chart) load() (*chart.Chart, error) {
	loaded, err := loadArchive(c)
	if err == nil {
		err = checkInstallable(loaded)
	}
	if err != nil {
		return nil, problem.New(problem.BadInput, "the chart cannot be used: %v", err)
	}
	return loaded, nil
}

func checkInstallable(loaded *chart.Chart) error {
	if loaded.Metadata.Type == "library" {
		return errors.New("it is a library chart")
	}
	if err := action.CheckDependencies(loaded, loaded.Metadata.Dependencies); err != nil {
		return fmt.Errorf("%w; run helm dependency build", err)
	}
	return nil
}

// Pack reads a chart folder or archive, and returns a reproducible archive. It also returns, by name, the files in
// templates/ that have no template action.
func Pack(path string) (Chart, map[string][]byte, error) {
	loaded, err := loadPath(path)
	if err == nil {
		err = checkInstallable(loaded)
	}
	if err != nil {
		return nil, nil, err
	}
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	archive := tar.NewWriter(zip)
	plain := map[string][]byte{}
	size := 0
	for _, file := range slices.SortedFunc(slices.Values(loaded.Raw), func(a, b *chart.File) int {
		return strings.Compare(a.Name, b.Name)
	}) {
		size += len(file.Data)
		if size > spec.MaxItemSize {
			return nil, nil,
				fmt.Errorf("it is larger than the limit of %d MiB for one chart; "+
					"list what it does not need in .helmignore", spec.MaxItemSize>>20)
		}
		if err := archive.WriteHeader(&tar.Header{
			Name: "chart/" + file.Name, Mode: 0o644, Size: int64(len(file.Data)),
		}); err != nil {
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

// ChartInfo is what a release needs to know of a chart before rendering it.
type ChartInfo struct {
	Name, Version string
	// NameAndVersion is the chart as helm list shows it.
	NameAndVersion string
	// KubeVersion is the chart's range of supported Kubernetes versions, or empty.
	KubeVersion string
	// CRDs are the files in crds/, those of enabled subcharts included.
	CRDs [][]byte
}

// Inspect loads the chart and returns its ChartInfo. The values decide which subcharts are enabled.
func (c Chart) Inspect(values Values) (ChartInfo, error) {
	loaded, err := c.load()
	if err != nil {
		return ChartInfo{}, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return ChartInfo{}, problem.New(problem.BadInput, "the chart's dependencies cannot be resolved: %v", err)
	}
	info := ChartInfo{
		Name: loaded.Name(), Version: loaded.Metadata.Version, NameAndVersion: nameAndVersion(loaded),
		KubeVersion: loaded.Metadata.KubeVersion,
	}
	for _, crd := range loaded.CRDObjects() {
		info.CRDs = append(info.CRDs, crd.File.Data)
	}
	return info, nil
}

func nameAndVersion(c *chart.Chart) string { return c.Name() + "-" + c.Metadata.Version }
