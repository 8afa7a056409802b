package config_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/workflows/api"
)

const head = "apiVersion: eksflow/v1\nkind: Cluster\nname: shop\nregion: us-west-2\n"

// load writes a cluster file, and pairs of other files' names and contents, into dir.
func load(t require.TestingT, dir, content string, others ...string) (api.Cluster, error) {
	files := append([]string{"cluster.yaml", content}, others...)
	for i := 0; i < len(files); i += 2 {
		write(t, dir, files[i], files[i+1])
	}
	return loadFrom(dir)
}

func write(t require.TestingT, dir, name, content string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.RemoveAll(path)) // Truncating a file waits for the disk.
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestEveryMistakeIsReportedWithItsLine(t *testing.T) {
	_, err := load(t, t.TempDir(), head+`version: 1.34
version: 1.33
nodeGroups:
  - name: web
    capacityType: spot
    instancetypes: [m5.large]
manifests:
  - {name: a, path: absent.yaml, dependsOn: [b]}
  - {name: b, path: secret.yaml, dependsOn: [a, c]}
releases:
  - {name: web, namespace: web, chart: ./absent, valuesFiles: [values.yaml]}
`, "secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {a: aHVudGVyMg==}\n", "values.yaml",
		"a: 1\na: 2\n")
	require.Error(t, err)
	for _, want := range []string{
		"cluster.yaml:6: version: is given twice, first on line 5",
		`cluster.yaml:9: nodeGroups[0].capacityType: "spot" is not allowed; did you mean "SPOT"?`,
		`cluster.yaml:10: nodeGroups[0].instancetypes: unknown field; did you mean "instanceTypes"?`,
		"cluster.yaml:12: manifests[0].dependsOn: forms a cycle: a -> b -> a",
		"cluster.yaml:12: manifests[0].path:",
		"cluster.yaml:13: manifests[1].dependsOn[1]: no manifest, patch or release is named",
		"holds a literal secret",
		"cluster.yaml:15: releases[0].chart:",
		"values.yaml:2: a: is given twice",
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestUnusableFilesAreRejectedWithTheCause(t *testing.T) {
	bomb := head + "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for want, content := range map[string]string{
		"eksflow import NAME":     "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop}\n",
		"eksflow import -f":       "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop}\n",
		"then delete the list":    head + "notEquivalent: [outpost]\n",
		"not a cluster file":      "",
		"which begins with":       "apiVersion: apps/v1\nkind: Deployment\nspec: {}\n",
		"cluster.yaml:5: not val": head + "\tversion: 1.34\n",
		"no-break space":          head + "version:\u00a01.34\nroleArn: x\n",
		"kept in a ConfigMap": head + "patches: [{name: a, target: {apiVersion: v1, kind: Secret, name: a}, " +
			"apply: {}, restore: {stringData: {a: b}}}]",
		"a second document":  head + "---\n" + head,
		"limit of 1 MiB":     head + "#" + strings.Repeat("x", spec.MaxFileSize),
		"anchors expanded":   bomb + "releases: [{values: {a: *a11}}]\n",
		"none inside itself": head + "releases: [{values: &loop {a: *loop}}]\n",
		"remove the comment": "// shop\n{\n\"a\": 1}",
		"is a YAML tag":      head + "tags: {a: !Ref Owner}\n",
		"line 5 is not text": head + "tags: {a: \xe9}\n",
	} {
		_, err := load(t, t.TempDir(), content)
		require.ErrorContains(t, err, want)
	}
}

func TestMarshaledFileReadsBackTheSame(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	awkward := rapid.OneOf(rapid.SampledFrom([]string{
		"no", "1.30", "007", "null", "~", "", "0x1f", "a: b", "2026-01-01", " x ", "a\nb", "<<",
	}), rapid.StringN(0, 20, 60))
	seeded.Check(t, func(t *rapid.T) {
		value := awkward.Draw(t, "value")
		values, err := json.Marshal(map[string]string{"value": value})
		require.NoError(t, err)
		file := api.Cluster{
			APIVersion: api.APIVersion, Kind: api.ClusterKind, Name: "007", Region: "us-west-2",
			Account: "012345678901",
			Version: api.Version(rapid.IntRange(10, 50).Draw(t, "minor")), Addons: []api.Addon{{Name: "coredns"}},
		}
		file.Tags = map[string]string{"key": value}
		file.Addons[0].ConfigurationValues = values
		written, err := config.Marshal(file)
		require.NoError(t, err)
		read, err := load(t, dir, string(written))
		require.NoError(t, err)
		require.Equal(t, file, read)
	})
}

// schemaValidator returns a function that checks YAML against the JSON Schema of a file's type.
func schemaValidator[File any](t *testing.T) func(content []byte) error {
	compiler := jsonschema.NewCompiler()
	tree := spec.Reshape[any](strict.SchemaOf(reflect.TypeFor[File](), "test"))
	require.NoError(t, compiler.AddResource("schema.json", tree))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	return func(content []byte) error {
		var document any
		require.NoError(t, yaml.Unmarshal(content, &document))
		return schema.Validate(document)
	}
}

func TestOtherSpellingsOfDaysDurationsAndVersionsMatchTheFleetSchema(t *testing.T) {
	content := strings.NewReplacer("Tue", "Monday", "24h", "1d", `"1.30"`, "v1.34").Replace(cleanFleet)
	require.NoError(t, schemaValidator[api.Fleet](t)([]byte(content)))
	file, err := config.Read(write(t, t.TempDir(), "fleet.yaml", content))
	require.NoError(t, err)
	fleet, err := file.Fleet(config.Options{})
	require.NoError(t, err)
	require.Equal(t, "1.34", fleet.Version.String())
	require.EqualValues(t, 24*time.Hour, fleet.Stages[0].Soak)
	require.Equal(t, []api.Day{"Mon"}, fleet.Stages[0].Windows[0].Days)
}

func TestExamplesMatchTheSchema(t *testing.T) {
	validate := schemaValidator[api.Cluster](t)
	for _, name := range []string{"minimal.yaml", "auto-mode.yaml", "fargate.yaml", "shop/cluster.yaml"} {
		content, err := os.ReadFile(filepath.Join("../../examples", name))
		require.NoError(t, err)
		require.NoError(t, validate(content), name)
	}
	require.Error(t, validate([]byte(head+"nodegroups: []")))
	require.Error(t, validate([]byte(head+"nodeGroups: [{name: a, capacityType: CHEAP}]")))
}

// BenchmarkBundle measures reading a manifest, in the starter and then in the worker.
func BenchmarkBundle(b *testing.B) {
	for _, megabytes := range []int{5, 20, 50} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			var bundle strings.Builder
			for i := 0; bundle.Len() < megabytes*1_000_000; i++ {
				fmt.Fprintf(&bundle,
					"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: part-%d}\ndata:\n  text: %s\n", i,
					strings.Repeat("some text ", 1000))
			}
			dir := b.TempDir()
			_, _ = load(b, dir, head+"manifests: [{name: bundle, path: bundle.yaml}]", "bundle.yaml", bundle.String())
			b.ReportAllocs()
			for b.Loop() {
				file, err := loadFrom(dir)
				if bundle.Len() > spec.MaxItemSize {
					require.ErrorContains(b, err, "limit of 20 MiB")
					continue
				}
				require.NoError(b, err)
				packed, _ := spec.Unpack(file.Manifests[0].Content)
				documents, _ := manifest.Unpack(packed)
				objects, err := manifest.Objects(documents)
				require.NoError(b, err)
				require.NotEmpty(b, objects)
			}
		})
	}
}

func loadFrom(dir string) (api.Cluster, error) {
	file, err := config.Read(filepath.Join(dir, "cluster.yaml"))
	if err != nil {
		return api.Cluster{}, err
	}
	return file.Cluster(config.Options{})
}
