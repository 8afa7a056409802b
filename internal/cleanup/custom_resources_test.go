package cleanup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/workflows/api"
)

func bucket(name string) string {
	return `{apiVersion: s3.example.com/v1, kind: Bucket, metadata: {name: ` + name +
		`, finalizers: [example.com/delete]}}`
}

func TestNamedCustomResourcesAreDeletedOneWaveAtATime(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, bucket("first"), bucket("second"), bucket("kept"))
	cleaner := newCleaner(t, cluster, approveAll(cluster))
	waves := [][]api.ResourceRef{
		{
			{Group: "s3.example.com", Kind: "Bucket", Name: "first"},
			{Group: "gone.example.com", Kind: "Queue", Name: "any"},
		},
		{{Group: "s3.example.com", Kind: "Bucket", Name: "second"}},
	}
	for range 2 {
		requireWaiting(t, cleaner.DeleteCustomResources(t.Context(), waves),
			"Bucket first (held by finalizer example.com/delete)")
	}
	cluster.Remove("Bucket first")
	requireWaiting(t, cleaner.DeleteCustomResources(t.Context(), waves), "Bucket second")
	cluster.Remove("Bucket second")
	require.NoError(t, cleaner.DeleteCustomResources(t.Context(), waves))
	require.Equal(t, []string{"delete Bucket first", "delete Bucket second"}, cluster.Writes())
}
