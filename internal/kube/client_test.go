package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// connect returns a client for a fake cluster, which may write, and may delete what is approved.
func connect(t *testing.T, cluster *kubetest.Server, approval guard.Approval) *Client {
	t.Helper()
	return connectWith(guard.WithApproval(fence.NewContext(t.Context(), func(context.Context) error { return nil }),
		approval), t, cluster)
}

// connectWith returns a client whose tokens are "token-1", "token-2" and so on.
func connectWith(ctx context.Context, t *testing.T, cluster *kubetest.Server) *Client {
	t.Helper()
	var signed atomic.Int32
	token := func(context.Context) (string, error) { return fmt.Sprint("token-", signed.Add(1)), nil }
	client, err := Connect(ctx, Endpoint{URL: cluster.URL, CA: cluster.CA, Token: token})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func refOf(object *Object) api.ObjectRef {
	return objectInfoOf(object.GroupVersionKind(), object).ObjectRef
}

func requireWaiting(t *testing.T, err error, awaited string) {
	t.Helper()
	var notYet *problem.NotYet
	require.ErrorAs(t, err, &notYet)
	require.Contains(t, notYet.Awaited, awaited)
}

func requirePermanent(t *testing.T, err error, kind problem.Kind, message string) {
	t.Helper()
	var permanent *problem.Error
	require.ErrorAs(t, err, &permanent)
	require.Equal(t, kind, permanent.Kind)
	require.Contains(t, permanent.Message, message)
}

const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: settings}}`

var errServer = apierrors.NewInternalError(errors.New("etcd is down"))

func TestRejectedTokenIsReplacedAndTheWriteIsSentAgain(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	cluster.Intercept(func(req *http.Request) *apierrors.StatusError {
		if req.Method == http.MethodPost && req.Header.Get("Authorization") != "Bearer token-2" {
			return apierrors.NewUnauthorized("expired")
		}
		return nil
	})
	object := kubetest.Parse(t, settings)
	_, err := connect(t, cluster, guard.Approval{}).Create(t.Context(), refOf(object), object, WriteOptions{})
	require.NoError(t, err)
	require.Equal(t, []string{"create ConfigMap shop/settings"}, cluster.Writes())
}

func TestFenceWithholdsWritesButNotDryRuns(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	client := connectWith(t.Context(), t, cluster)
	object := kubetest.Parse(t, settings)
	_, err := client.Apply(t.Context(), refOf(object), object, WriteOptions{DryRun: true})
	require.NoError(t, err)
	_, err = client.Apply(t.Context(), refOf(object), object, WriteOptions{})
	require.ErrorIs(t, err, fence.ErrWriteWithheld)
	require.Empty(t, cluster.Writes())
}

func TestNoRequestIsSentOnceTheAttemptHasEnded(t *testing.T) {
	t.Parallel()
	attempt, cancel := context.WithCancel(t.Context())
	client := connectWith(attempt, t, kubetest.New(t))
	require.NoError(t, client.CheckAccess(t.Context()))
	cancel()
	require.ErrorIs(t, client.CheckAccess(t.Context()), context.Canceled)
}

func TestServerFailureIsReportedOnceAsATransportError(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	client := connect(t, cluster, guard.Approval{})
	cluster.Fail(http.MethodGet, "/api/v1/nodes", errServer)
	require.Error(t, client.CheckAccess(t.Context()))
	require.ErrorContains(t, client.TakeTransportError(), "500")
	require.NoError(t, client.TakeTransportError())
}

func TestKindThatDiscoveryLacksIsAbsentOnlyIfNoCRDServesIt(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	client := connect(t, cluster, guard.Approval{})
	ref := refOf(kubetest.Parse(t, widget))
	found, err := client.Get(t.Context(), ref)
	require.NoError(t, err)
	require.Nil(t, found)

	cluster.Add(widgetCRD)
	client.ResetDiscovery()
	_, err = client.Get(t.Context(), ref)
	requireWaiting(t, err, "the cluster to serve Widget.example.com")

	cluster.Add(widget)
	found, err = client.Get(t.Context(), ref)
	require.NoError(t, err)
	require.NotNil(t, found)
}

func TestServerMustHaveACertificateFromTheClustersCA(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	server := httptest.NewTLSServer(cluster)
	defer server.Close()
	cluster.URL = server.URL
	require.NoError(t, connect(t, cluster, guard.Approval{}).CheckAccess(t.Context()))

	another, _, err := cert.GenerateSelfSignedCertKey("another", nil, nil)
	require.NoError(t, err)
	cluster.CA = another
	require.ErrorContains(t, connect(t, cluster, guard.Approval{}).CheckAccess(t.Context()), "unknown authority")
}
