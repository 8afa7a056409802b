package preflight

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
)

func TestKubeProxyMustStayWithinVersionSkew(t *testing.T) {
	for image, want := range map[string]expected{
		"ecr/eks/kube-proxy:v1.31.2-minimal-eksbuild.3": passes,
		"mirror:5000/kube-proxy:v1.34.0@sha256:ab":      passes,
		"kube-proxy:v1.30.0":                            blocks("go no further than 1.33"),
		"kube-proxy:v1.35.0":                            blocks("may not be newer"),
		"mirror:5000/kube-proxy@sha256:ab":              unchecked("names no Kubernetes version"),
	} {
		t.Run(image, func(t *testing.T) {
			pod := corev1.PodSpec{
				Containers: []corev1.Container{{Name: "sidecar", Image: "x:v1.2"}, {Name: "kube-proxy", Image: image}},
			}
			requireFindings(t, checkKubeProxy(imageTag(pod.Containers, "kube-proxy"), 34), want)
		})
	}
}

func TestUnavailableAPIServiceBlocks(t *testing.T) {
	const service = `"spec":{"service":{"namespace":"kube-system","name":"metrics"}}`
	for body, want := range map[string]expected{
		`"spec":{"service":null}`: passes,
		service:                   blocks("no status yet"),
		service + `,"status":{"conditions":[{"type":"Available","status":"True",` +
			`"lastTransitionTime":"2026-01-01T00:00:00Z"}]}`: passes,
		service + `,"status":{"conditions":[{"type":"Available","status":"False",` +
			`"reason":"MissingEndpoints"}]}`: blocks("(MissingEndpoints) from Service kube-system/metrics"),
	} {
		var object kube.Object
		require.NoError(t, object.UnmarshalJSON([]byte(`{"kind":"APIService",`+body+`}`)))
		requireFindings(t, checkAPIService(&object), want)
	}
}

func TestControlPlaneNeedsFreeSubnetAddresses(t *testing.T) {
	both := []string{"a", "b"}
	requireFindings(t, checkSubnets(both, map[string]int{"a": 5, "b": 200}))
	requireFindings(t, checkSubnets(both, map[string]int{"a": 4, "b": 5}),
		warns("subnet a: the control plane needs up to 5 free addresses, and it has 4"))
	requireFindings(t, checkSubnets(both, map[string]int{"a": 4, "b": 0}),
		blocks("the most in any of subnets a, b is 4"), warns("subnet a"), warns("subnet b"))
	requireFindings(t, checkSubnets(both, map[string]int{"a": 5}), blocks("subnet b: it no longer exists"))
}

func TestTargetNearEndOfSupportWarns(t *testing.T) {
	standardEnds := time.Date(2026, 12, 2, 0, 0, 0, 0, time.UTC)
	for days, want := range map[int]expected{
		-91: passes,
		-89: warns("standard support for 1.34 ends on 2026-12-02"),
		10:  warns("is in extended support, which costs more, until 2027-12-02"),
		300: warns("ends on 2027-12-02, and EKS then upgrades"),
	} {
		row := types.ClusterVersionInformation{
			ClusterVersion: new("1.34"), EndOfStandardSupportDate: &standardEnds,
			EndOfExtendedSupportDate: new(standardEnds.AddDate(1, 0, 0)),
		}
		if days > 0 {
			row.VersionStatus = types.VersionStatusExtendedSupport
		}
		requireFindings(t, checkSupport(row, standardEnds.AddDate(0, 0, days)), want)
	}
	requireFindings(t, checkSupport(types.ClusterVersionInformation{}, standardEnds))
}
