package config_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
)

const (
	chartHead     = "apiVersion: v2\nname: c\nversion: 1.0.0\n"
	configMapHead = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
)

// nestedAliases returns top-level fields whose aliases repeat a value nine times at each level.
func nestedAliases(value string, levels int) string {
	fields := fmt.Sprintf("x-0: &a0 %s\n", value)
	for i := 1; i <= levels; i++ {
		fields += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return fields
}

// tarGzip returns a gzipped tar archive, given pairs of file name and content.
func tarGzip(t *testing.T, files ...string) string {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	archive := tar.NewWriter(zip)
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))}))
		_, err := archive.Write([]byte(files[i+1]))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, zip.Close())
	return out.String()
}

// inputPaths returns a function for each way in which top-level YAML fields can reach eksflow.
func inputPaths(t *testing.T, fields string) map[string]func() error {
	local := func(body string, others ...string) func() error {
		return func() error {
			_, err := load(t, t.TempDir(), head+body, others...)
			return err
		}
	}
	object := configMapHead + fields
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(out, object)
	}))
	t.Cleanup(server.Close)
	const kustomization, release = "manifests: [{name: a, path: k}]", "releases: [{name: a, namespace: a, chart: c}]"
	chart := tarGzip(t, "c/Chart.yaml", chartHead, "c/values.yaml", fields)
	return map[string]func() error{
		"a cluster file": local(fields),
		"a fleet file": func() error {
			file, err := config.Read(
				write(t, t.TempDir(), "fleet.yaml", "apiVersion: eksflow/v1\nkind: Fleet\n"+fields))
			require.NoError(t, err)
			_, err = file.Fleet(config.Options{})
			return err
		},
		"a health check's Job": func() error {
			_, err := config.LoadJob(write(t, t.TempDir(), "job.yaml", fields))
			return err
		},
		"an add-on's configuration": local(fmt.Sprintf("addons: [{name: coredns, configurationValues: %q}]", fields)),
		"a manifest":                local("manifests: [{name: a, path: a.yaml}]", "a.yaml", object),
		"a kustomization":           local(kustomization, "k/kustomization.yaml", fields),
		"its resource": local(kustomization, "k/kustomization.yaml", "resources: [a.yaml]",
			"k/a.yaml", object),
		"its remote resource": local(kustomization, "k/kustomization.yaml",
			"resources: ['"+server.URL+"/a.yaml']"),
		"its inline patch": local(kustomization, "k/a.yaml", configMapHead,
			"k/kustomization.yaml", fmt.Sprintf("resources: [a.yaml]\npatches: [{patch: %q}]", object)),
		"a values file": local("releases: [{name: a, namespace: a, chart: c, valuesFiles: [v]}]", "c/Chart.yaml",
			chartHead, "v", fields),
		"Chart.yaml":       local(release, "c/Chart.yaml", chartHead+fields),
		"a chart's values": local(release, "c/Chart.yaml", chartHead, "c/values.yaml", fields),
		"a plain template": local(release, "c/Chart.yaml", chartHead, "c/templates/a.yaml", object),
		"a subchart's values": local(release, "c/Chart.yaml", chartHead, "c/charts/s/Chart.yaml", chartHead,
			"c/charts/s/values.yaml", fields),
		"a packed subchart": local(release, "c/Chart.yaml", chartHead, "c/charts/s.tgz", chart),
		"a chart's archive": local(release, "c", chart),
		"a downloaded chart": func() error {
			_, err := helm.Chart(chart).Inspect(nil)
			return err
		},
		"a downloaded archive of manifests": func() error {
			_, err := manifest.Unpack([]byte(tarGzip(t, "a.yaml", object)))
			return err
		},
		"a repository's index": func() error {
			_, _, err := helm.FindInIndex([]byte(fields), "https://charts.example.com", "c", "1.0.0")
			return err
		},
	}
}

func TestAnchorsThatWouldExhaustMemoryAreRefusedUnexpanded(t *testing.T) {
	for shape, fields := range map[string]string{
		"many levels": nestedAliases("x", 12),
		// Few enough aliases to pass the YAML libraries' own limit.
		"a long text": nestedAliases(strings.Repeat("x", 150_000), 3),
	} {
		for name, read := range inputPaths(t, fields) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := read()
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, strict.ErrAnchors.Error(), "%s in %s", shape, name)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20), "%s in %s", shape, name)
		}
	}
}

func TestOrdinaryAnchorsAreRead(t *testing.T) {
	for name, read := range inputPaths(t, nestedAliases("x", 2)) {
		require.NotContains(t, fmt.Sprint(read()), "anchors", name)
	}
	_, err := load(t, t.TempDir(), head+"manifests: [{name: a, path: k}]",
		"k/kustomization.yaml", "configMapGenerator: [{name: source, files: [main.c]}]", "k/main.c", "\tf(&x): *x; {")
	require.NoError(t, err, "a generator's content need not be YAML")
}

func TestAnchorsCountAcrossDocumentsAndFiles(t *testing.T) {
	small := configMapHead + nestedAliases(strings.Repeat("x", 2000), 2)
	nearLimit := configMapHead + nestedAliases(strings.Repeat("x", 92_000), 2)
	require.NoError(t, strict.CheckAnchors([]byte(nearLimit)))

	_, err := load(t, t.TempDir(), head+"manifests: [{name: a, path: m}]", "m/1.yaml", small, "m/2.yaml", nearLimit)
	require.ErrorContains(t, err, strict.ErrAnchors.Error())
	_, err = manifest.Split([]byte(small + "---\n" + nearLimit))
	require.ErrorIs(t, err, strict.ErrAnchors)
}
