package config

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

func addExamples(f *testing.F, names ...string) {
	for _, name := range names {
		data, err := os.ReadFile("../../examples/" + name)
		require.NoError(f, err)
		f.Add(data)
	}
}

// namesLocalFiles reports whether a cluster file names local files. The fuzzer must not read paths that it made up.
func namesLocalFiles(data []byte) bool {
	var file api.Cluster
	_, _ = strict.YAML(data, &file) // A file with mistakes is still searched for paths.
	return slices.ContainsFunc(spec.Items(file), func(item spec.AnyItem) bool {
		return item.Manifest != nil && item.Manifest.Path != "" ||
			item.Release != nil && (item.Release.IsLocal() || len(item.Release.ValuesFiles) > 0)
	})
}

// requireAccepted sends a request as the starter does, and requires that the workflow would take it.
func requireAccepted[T any](t *testing.T, request T) {
	sent, err := json.Marshal(request)
	require.NoError(t, err)
	var received validate.Input[T]
	require.NoError(t, json.Unmarshal(sent, &received))
	require.NoError(t, received.Validate())
}

func FuzzCluster(f *testing.F) {
	addExamples(f, "minimal.yaml", "fargate.yaml", "auto-mode.yaml")
	f.Add([]byte(`{apiVersion: eksflow/v1, kind: Cluster, name: a, region: us-west-2, tags: {a: "no", b: "1.30"},
awsAuth: {mapUsers: [{userarn: "arn:aws:iam::123456789012:user/a", groups: []}]},
addons: [{name: coredns, configurationValues: {replicaCount: 2}}],
manifests: [{name: m, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: a}}]}],
patches: [{name: p, target: {apiVersion: v1, kind: Namespace, name: a}, apply: {metadata: {labels: {a: b}}},
  dependsOn: [m]}],
releases: [{name: r, namespace: a, repo: "https://a", chart: r, version: 1.0.0,
  values: {a: [1.5, off, "${ssm:/a}"]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if namesLocalFiles(data) {
			return
		}
		file := File{"cluster.yaml", data}
		cluster, err := file.Cluster(Options{})
		if err != nil {
			require.ErrorContains(t, err, "cluster.yaml")
			return
		}
		require.Equal(t, api.ClusterKind, file.Kind())
		requireAccepted(t, api.ApplyInput{Spec: cluster})

		written, err := Marshal(cluster)
		require.NoError(t, err)
		reread, err := File{"written.yaml", written}.Cluster(Options{})
		require.NoError(t, err, "%s", written)
		rewritten, err := Marshal(reread)
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten))
	})
}

func FuzzFleet(f *testing.F) {
	addExamples(f, "fleet.yaml", "minimal.yaml")
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("valuesFiles")) {
			return
		}
		file := File{"fleet.yaml", data}
		fleet, err := file.Fleet(Options{})
		if err != nil {
			require.ErrorContains(t, err, "fleet.yaml")
			return
		}
		require.Equal(t, api.FleetKind, file.Kind())
		requireAccepted(t, api.FleetInput{Fleet: fleet})
	})
}

func FuzzUpgrade(f *testing.F) {
	addExamples(f, "upgrade.yaml")
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("valuesFiles")) {
			return
		}
		upgrade, err := File{"upgrade.yaml", data}.Upgrade(Options{})
		if err != nil {
			require.ErrorContains(t, err, "upgrade.yaml")
			return
		}
		cluster := api.ClusterRef{Name: "shop", Region: "us-west-2"}
		requireAccepted(t, api.RollbackInput{
			Cluster: cluster, UpgradeOptions: api.UpgradeOptions{Releases: upgrade.Releases},
		})
	})
}
