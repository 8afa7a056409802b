package kube

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

const deletedAt = `deletionTimestamp: "2001-01-01T00:00:00Z"`

func TestWaitForANamespaceSaysWhatHoldsIt(t *testing.T) {
	t.Parallel()
	const contentRemaining = `spec: {finalizers: [kubernetes]}, status: {conditions: [
	  {type: NamespaceDeletionDiscoveryFailure, status: "False", message: All resources discovered},
	  {type: NamespaceContentRemaining, status: "True", message: widgets has 1 instance},
	  {type: NamespaceFinalizersRemaining, status: "True", message: example.com/x in 1 instance}]}`
	for fields, want := range map[string]string{
		`spec: {finalizers: [kubernetes]}`:        "the namespace controller has not finished deleting its contents",
		`spec: {finalizers: [example.com/audit]}`: "held by finalizer example.com/audit",
		contentRemaining:                          "widgets has 1 instance; example.com/x in 1 instance",
	} {
		namespace := kubetest.Parse(t,
			`{apiVersion: v1, kind: Namespace, metadata: {name: shop, `+deletedAt+`}, `+fields+`}`)
		require.Equal(t, "Namespace shop ("+want+")", DescribeTerminating(refOf(namespace), namespace))
	}
}

func TestNamespacesContentsAreAwaitedOnlyIfAllAreOnTheirWayOut(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, owned("Secret", "tls", "example.com/v1 Widget w"),
		`{kind: Service, metadata: {namespace: shop, name: web, finalizers: [example.com/lb], `+deletedAt+`}}`)
	client := connect(t, cluster, guard.Approval{})
	contents, err := client.DescribeTerminatingContents(t.Context(), "shop")
	require.NoError(t, err)
	require.Equal(t,
		[]string{"Secret shop/tls (owned by Widget w)", "Service shop/web (held by finalizer example.com/lb)"},
		contents)

	cluster.Add(settings)
	contents, err = client.DescribeTerminatingContents(t.Context(), "shop")
	require.NoError(t, err)
	require.Empty(t, contents)
}
