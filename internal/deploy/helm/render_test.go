package helm

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func chartOf(t *testing.T, metadata, template string) Chart {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	require.NoError(t,
		os.WriteFile(filepath.Join(dir, "Chart.yaml"),
			[]byte("apiVersion: v2\nname: web\nversion: 1.0.0\n"+metadata), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "templates", "all.yaml"), []byte(template), 0o600))
	packed, _, err := Pack(dir)
	require.NoError(t, err)
	return packed
}

func inputAt(version api.Version, values Values) RenderInput {
	return RenderInput{
		ID: ID{Namespace: "shop", Name: "web"}, Values: values, Revision: 1, Install: true,
		Cluster: OfflineCluster(version),
	}
}

func TestChartSeesTheVersionThatTheClusterWillHave(t *testing.T) {
	c := chartOf(t, "kubeVersion: '<1.34.0-0'", `
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  minor: {{ quote .Capabilities.KubeVersion.Minor }}
  beta: {{ .Capabilities.APIVersions.Has "flowcontrol.apiserver.k8s.io/v1beta3" | quote }}
  stable: {{ .Capabilities.APIVersions.Has "networking.k8s.io/v1/ServiceCIDR" | quote }}
`)
	for version, want := range map[api.Version]jsonObject{
		31: {"minor": "31", "beta": "true", "stable": "false"},
		33: {"minor": "33", "beta": "false", "stable": "true"},
	} {
		in := inputAt(31, nil)
		in.Cluster.capabilities.APIVersions = append(in.Cluster.capabilities.APIVersions,
			"flowcontrol.apiserver.k8s.io/v1beta3", "flowcontrol.apiserver.k8s.io/v1beta3/FlowSchema")
		in.Cluster = in.Cluster.AtVersion(version)
		revision, err := c.Render(in)
		require.NoError(t, err)
		objects, err := revision.Objects()
		require.NoError(t, err)
		require.Equal(t, want, objects[0].Object["data"])
	}
	_, err := c.Render(inputAt(34, nil))
	require.ErrorIs(t, err, ErrKubeVersion)
}

func TestListsAreFlattenedAndTheirCRDsKept(t *testing.T) {
	revision, err := chartOf(t, "", `
apiVersion: v1
kind: List
metadata: {name: things}
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: text, empty: null}}
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: b}}
  - {apiVersion: example.com/v1, kind: AllowList, metadata: {name: c}}
---
apiVersion: v1
kind: List
items:
`).Render(inputAt(34, nil))
	require.NoError(t, err)
	objects, err := revision.Objects()
	require.NoError(t, err)
	require.Len(t, objects, 3)
	require.Equal(t, jsonObject{"key": "dGV4dA==", "empty": ""}, objects[0].Object["data"])
	require.False(t, HasKeepPolicy(objects[0]))
	require.True(t, HasKeepPolicy(objects[1]))
}

func TestRandomValuesDoNotMakeARenderingDifferent(t *testing.T) {
	c := chartOf(t, "", `
apiVersion: v1
kind: Secret
metadata: {name: a}
stringData: {password: {{ randAlpha 20 | quote }}, user: {{ quote .Values.user }}}
`)
	stored, err := c.Render(inputAt(34, Values{"user": "a"}))
	require.NoError(t, err)
	for user, want := range map[string]bool{"a": true, "b": false} {
		same, err := c.RendersSameAs(stored, inputAt(34, Values{"user": user}))
		require.NoError(t, err)
		require.Equal(t, want, same, user)
	}
}

func TestAnchorsThatATemplateWritesAreBounded(t *testing.T) {
	_, err := chartOf(t, "", `
a0: &a0 {{ repeat 1000 "x" }}
{{- range $i := until 30 }}
a{{ add1 $i }}: &a{{ add1 $i }} [*a{{ $i }}, *a{{ $i }}]
{{- end }}
`).Render(inputAt(34, nil))
	require.ErrorIs(t, err, strict.ErrAnchors)
}
