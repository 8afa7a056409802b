package kube

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

func TestPodOwnerThatMayNotBeReadIsKnownByItsScale(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t,
		`{kind: Deployment, metadata: {namespace: shop, name: web, generation: 4}, spec: {replicas: 3}}`)
	client := connect(t, cluster, guard.Approval{})
	ref := refOf(cluster.Get("Deployment shop/web"))
	read := func() PodOwner {
		owner, err := client.ReadPodOwner(t.Context(), ref)
		require.NoError(t, err)
		return owner
	}
	require.Equal(t, PodOwner{Generation: 4, Replicas: new(int64(3))}, read())
	cluster.Fail(http.MethodGet, "/apis/apps/v1/namespaces/shop/deployments/web",
		apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))
	require.Equal(t, PodOwner{Replicas: new(int64(3))}, read())
	cluster.Remove("Deployment shop/web")
	require.Equal(t, PodOwner{Gone: true}, read())
}
