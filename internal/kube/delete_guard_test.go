package kube

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/problem"
)

// approveDeleting approves what a plan made now would list for an object.
func approveDeleting(t *testing.T, cluster *kubetest.Server, name string) (approval guard.Approval) {
	t.Helper()
	deletions, err := connect(t, cluster, guard.Approval{}).Deletions(t.Context(), cluster.Get(name))
	require.NoError(t, err)
	for _, deletion := range deletions {
		approval.Keys = append(approval.Keys, guard.ApprovalKey(deletion))
	}
	return approval
}

func TestOnlyApprovedObjectsAreDeleted(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, settings, owned("ConfigMap", "other"))
	configMaps := connect(t, cluster, approveDeleting(t, cluster, "ConfigMap shop/settings")).Typed().CoreV1().
		ConfigMaps("shop")

	err := configMaps.Delete(t.Context(), "other", metav1.DeleteOptions{})
	requirePermanent(t, err, problem.Refused, "ConfigMap shop/other")
	err = configMaps.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})
	requirePermanent(t, err, problem.Refused, "the collection /api/v1/namespaces/shop/configmaps")
	require.True(t, apierrors.IsNotFound(configMaps.Delete(t.Context(), "absent", metav1.DeleteOptions{})))
	require.NoError(t, configMaps.Delete(t.Context(), "settings", metav1.DeleteOptions{}))
	require.Equal(t, []string{"ConfigMap shop/other"}, cluster.Names())
}

func TestApprovalDoesNotCoverDataGainedSinceThePlan(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, shopNamespace)
	client := connect(t, cluster, approveDeleting(t, cluster, "Namespace shop"))
	cluster.Add(dataClaim)
	live := cluster.Get("Namespace shop")
	requirePermanent(t, client.Delete(t.Context(), refOf(live), live), problem.Refused,
		"PersistentVolumeClaim shop/data-db-0")
	require.Empty(t, cluster.Writes())
}

func TestDeleteIsNotSentIfItsCascadeCannotBeRead(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, settings)
	client := connect(t, cluster, approveDeleting(t, cluster, "ConfigMap shop/settings"))
	live := cluster.Get("ConfigMap shop/settings")
	for _, path := range []string{
		"/api/v1/namespaces/shop/configmaps/settings", "/api/v1/namespaces/shop/persistentvolumeclaims",
	} {
		cluster.Fail(http.MethodGet, path, errServer)
		require.ErrorContains(t, client.Delete(t.Context(), refOf(live), live), "etcd is down")
	}
	require.Empty(t, cluster.Writes())
}

func TestDeleteSparesANewerObjectOfTheSameName(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, settings)
	client := connect(t, cluster, approveDeleting(t, cluster, "ConfigMap shop/settings"))
	read := cluster.Get("ConfigMap shop/settings")
	cluster.Patch("ConfigMap shop/settings", `metadata: {uid: newer}`)
	require.True(t, apierrors.IsConflict(client.Delete(t.Context(), refOf(read), read)))
	require.Empty(t, cluster.Writes())
}

func TestEvictionNeedsApproval(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode, podOnNode("web-1", "ReplicaSet", ""))
	requirePermanent(t, forced(connect(t, cluster, guard.Approval{}).NewDrain("node")).EvictPods(t.Context()),
		problem.Refused, "Pod shop/web-1")
	require.Empty(t, cluster.Writes())
}
