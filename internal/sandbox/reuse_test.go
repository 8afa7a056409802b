package sandbox_test

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/controlplane"
)

func TestRecycledPlaneHasOnlyItsInitialData(t *testing.T) {
	t.Parallel()
	const crds, crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{"metadata":{"name":"gears.a.test"},
	  "spec":{"group":"a.test","scope":"Cluster","names":{"plural":"gears","kind":"Gear"},
	  "versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`
	ctx := t.Context()
	tools, err := filepath.Abs(cmp.Or(os.Getenv("EKSFLOW_TOOLS"), "../../.tools"))
	require.NoError(t, err)
	host, err := controlplane.NewHost(ctx, t.TempDir(), tools)
	require.NoError(t, err)
	defer host.Close()
	host.ReuseAPIServers = true

	// useCluster fails if an earlier call's changes are still there.
	useCluster := func(plane *controlplane.Plane, version string) {
		require.NoError(t, plane.Run(ctx, version))
		require.Equal(t, version, plane.Version())
		core := plane.Client.CoreV1()
		_, err := plane.Client.Discovery().ServerResourcesForGroupVersion("a.test/v1")
		require.True(t, apierrors.IsNotFound(err), err)
		require.NoError(t, core.RESTClient().Post().AbsPath(crds).SetHeader("Content-Type", "application/json").
			Body([]byte(crd)).Do(ctx).Error())
		_, err = core.Services("default").Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec: corev1.ServiceSpec{
				Type: "NodePort", ClusterIP: "10.100.0.80", Ports: []corev1.ServicePort{{Port: 80, NodePort: 30080}},
			},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		require.NoError(t, plane.Client.RbacV1().ClusterRoles().Delete(ctx, "view", metav1.DeleteOptions{}))
		require.Eventually(t, func() bool {
			_, accountErr := core.ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
			_, kindErr := plane.Client.Discovery().ServerResourcesForGroupVersion("a.test/v1")
			return accountErr == nil && kindErr == nil
		}, waitTimeout, pollInterval, "the controllers run")
	}

	first, err := host.NewPlane("first", http.NotFoundHandler())
	require.NoError(t, err)
	defer first.Close()
	useCluster(first, "1.34")
	first.Recycle()

	var second *controlplane.Plane
	require.Eventually(t, func() bool {
		require.Nil(t, host.TakeIdlePlane("1.33", http.NotFoundHandler()))
		second = host.TakeIdlePlane("1.36", http.NotFoundHandler())
		return second != nil
	}, waitTimeout, pollInterval)
	require.Same(t, first, second)
	useCluster(second, "1.36") // which the same server plays
}
