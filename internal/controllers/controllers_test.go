package controllers

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestEveryBuiltInEntryNamesItsSourceAndIsRecognized(t *testing.T) {
	table := NewTable(nil)
	require.GreaterOrEqual(t, len(table), 20)
	for _, c := range table {
		_, err := fs.Stat(files, "table/"+c.Name+".yaml")
		require.NoError(t, err)
		require.True(t, strings.HasPrefix(c.Source, "https://"), c.Name)
		require.NotEmpty(t, c.Read, c.Name)
		require.True(t, c.SameMinor || len(c.Versions) > 0, c.Name)
		for _, image := range c.Images {
			match, _ := table.Recognize(nil, []string{"mirror.example.com/" + image + ":1.0.0"})
			require.Equal(t, c.Name, match.Controller.Name, "another entry takes %s", image)
		}
	}
}

func TestControllerIsRecognizedHoweverItsImageIsNamed(t *testing.T) {
	const digest = "@sha256:0123456789abcdef"
	for _, test := range []struct{ images, name, version, want string }{
		{images: "r.example/karpenter/controller:1.6.0" + digest, want: "karpenter 1.6.0"},
		{images: "mirror:5000/ecr-public/karpenter/controller:v0.37.7", want: "karpenter 0.37.7"},
		{images: "mirror/public-ecr-aws-karpenter-controller:1.6.0", want: "karpenter 1.6.0"},
		{images: "mirror/controller:1.6.0", name: "karpenter", version: "1.5.0", want: "karpenter 1.6.0"},
		{images: "mirror/autoscaler:build-7", name: "karpenter", version: "1.5.0", want: "karpenter 1.5.0"},
		{images: "mirror:5000/karpenter/controller" + digest, version: "1.5.0", want: "karpenter 1.5.0"},
		{images: "mirror:5000/karpenter/controller" + digest, want: "karpenter "},
		{images: "karpenter/controller:20261225", want: "karpenter "},
		{images: "istio/pilot:1.24.2-distroless", want: "istio 1.24.2"},
		{images: "eks/metrics-server:v0.7.2-eksbuild.1", want: "metrics-server 0.7.2"},
		{images: "vendor/cert-manager-controller-fips:1.16", want: "cert-manager 1.16"},
		{images: "proxy:1.0 ingress-nginx/controller:v1.11.3", want: "ingress-nginx 1.11.3"},
		{images: "shop/web:3.0.0 kube-state-metrics" + digest, version: "3.0.0", want: "kube-state-metrics "},
		{images: "r.example/fluxcd/source-controller:v1.4.1", version: "v2.4.0", want: "flux 2.4.0"},
		{images: "r.example/fluxcd/source-controller:v1.4.1", want: "flux "},
		{images: "shop/game-metrics-server:0.1.0"},
		{images: "shop/controller:0.1.0"},
		{images: "shop/web:1.0.0 istio/proxyv2:1.20.0"},
	} {
		t.Run(test.images, func(t *testing.T) {
			labels := map[string]string{nameLabel: test.name, versionLabel: test.version}
			var got string
			if match, ok := NewTable(nil).Recognize(labels, strings.Fields(test.images)); ok {
				got = match.Controller.Name + " " + match.Version.String()
			}
			require.Equal(t, test.want, got)
		})
	}
}

func TestOwnEntryReplacesABuiltInOne(t *testing.T) {
	table := NewTable([]api.Controller{{Name: "karpenter", Images: []string{"our/fork"}}})
	require.Len(t, table, len(NewTable(nil)))
	_, ok := table.Recognize(nil, []string{"karpenter/controller:1.0.0"})
	require.False(t, ok)
	_, ok = table.Recognize(nil, []string{"our/fork:1.0.0"})
	require.True(t, ok)
}

func TestJudge(t *testing.T) {
	type span = api.VersionRange
	matrix := &api.Controller{Through: "2.3", Versions: []api.ControllerVersion{
		{From: "1.0", Requires: span{Max: 30}},
		{From: "1.0.5", Requires: span{Max: 32}, Tested: span{Min: 29, Max: 31}},
		{From: "1.10", Requires: span{Min: 28}, Tested: span{Min: 31, Max: 33}},
		{From: "2.0", Requires: span{Min: 32}, Tested: span{Min: 32, Max: 35}},
	}}
	minimum := &api.Controller{Versions: []api.ControllerVersion{{From: "2.5", Requires: span{Min: 22}}}}
	sameMinor := &api.Controller{SameMinor: true}
	for _, test := range []struct {
		controller *api.Controller
		version    string
		minor      api.Version
		want       Verdict
	}{
		{matrix, "1.0.5", 31, Verdict{}},
		{matrix, "1.0", 31, Verdict{}},
		{matrix, "1.0.4", 31, Verdict{Fit: Incompatible, Limit: ParseVersion("1.0.5")}},
		{matrix, "1.9.0", 32, Verdict{Fit: Untested, Limit: ParseVersion("1.10")}},
		{matrix, "1.9.0", 34, Verdict{Fit: Incompatible, Limit: ParseVersion("1.10")}},
		{matrix, "0.9.0", 31, Verdict{Fit: Incompatible, Limit: ParseVersion("1.0.5")}},
		{matrix, "0.9.0", 30, unknown("it is older than the table")},
		{matrix, "2.3.9", 35, Verdict{}},
		{matrix, "2.3.9", 31, Verdict{Fit: Incompatible, TooNew: true, Limit: ParseVersion("2.0")}},
		{matrix, "1.10.0", 30, Verdict{Fit: Untested, TooNew: true, Limit: ParseVersion("1.10")}},
		{matrix, "2.4.0", 35, unknown("it is newer than the table")},
		{matrix, "1.10.0", 36, unknown("the table ends at Kubernetes 1.35")},
		{minimum, "2.5.1", 40, Verdict{}},
		{minimum, "2.5.1", 21, Verdict{Fit: Incompatible, TooNew: true}},
		{sameMinor, "1.33.2", 33, Verdict{}},
		{sameMinor, "1.32.2", 33, Verdict{Fit: Untested, Limit: ParseVersion("1.33")}},
		{sameMinor, "1.34.0", 33, Verdict{Fit: Untested, TooNew: true, Limit: ParseVersion("1.34")}},
		{sameMinor, "9.46.0", 33, unknown("its version is not a Kubernetes version")},
		{&api.Controller{}, "1.0.0", 33, unknown("the table lists no versions of it")},
	} {
		require.Equal(t, test.want, Judge(test.controller, ParseVersion(test.version), test.minor),
			"%s on %s", test.version, test.minor)
	}
}
