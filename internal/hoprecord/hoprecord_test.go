package hoprecord

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestMoveIsRecordedWithItsOriginAndNoSecret(t *testing.T) {
	c := steptest.New(t)
	ctx := fence.NewContext(t.Context(), func(context.Context) error { return nil })
	release := api.Release{
		Item: api.Item{Name: "a"}, Namespace: "ops", Chart: "a",
		Repo:   "https://charts.example.com?token=hunter2hunter2",
		Remote: api.Remote{Username: "ci", Password: "hunter2"}, Values: []byte(`{"password":"hunter2"}`),
	}
	note := func(from string, fromRevision int, to string, revision int) plan.ReleaseRecord {
		move := plan.ReleaseMove{Release: "ops/a", Hop: 34, When: api.BeforeNodes, To: to}
		require.NoError(t,
			NoteMove(ctx, c.Attempt(), release, move, plan.InstalledRelease{Version: from, Revision: fromRevision},
				revision))
		records, err := Read(ctx, c.Attempt())
		require.NoError(t, err)
		return records[34].Releases["ops/a"]
	}
	want := plan.ReleaseRecord{
		Source: api.Release{Item: release.Item, Namespace: "ops", Chart: "a", Repo: "https://charts.example.com"},
		When:   api.BeforeNodes, From: "1.0.0", FromRevision: 4, To: "2.0.0", ToRevision: 5,
	}
	require.Equal(t, want, note("1.0.0", 4, "2.0.0", 5))
	require.Equal(t, want, note("2.0.0", 5, "2.0.0", 5), "a retry after the revision was deployed")
	want.To, want.ToRevision = "2.0.1", 6
	require.Equal(t, want, note("2.0.0", 5, "2.0.1", 6), "a second move in the same hop")
	want.From, want.FromRevision, want.ToRevision = "1.1.0", 8, 9
	require.Equal(t, want, note("1.1.0", 8, "2.0.1", 9), "the same hop, after a rollback")
	require.NotContains(t, steptest.Get[corev1.ConfigMap](c, "configmaps/"+Name).Data[dataKey], "hunter2")
}

func TestStoredRecords(t *testing.T) {
	cluster := api.ClusterIdentity{ARN: "shop", CreatedAt: time.Unix(2000, 0)}
	read := func(content string, cluster api.ClusterIdentity) (plan.HopRecords, error) {
		return decode(&corev1.ConfigMap{Data: map[string]string{dataKey: content}}, cluster)
	}
	const stored = `{"format":1,"cluster":{"arn":"shop","createdAt":"1970-01-01T00:33:20Z"},"hops":{"1.34":{"id":"x",
		"reached":true,"hooks":{"backup":{"doneAt":"2026-12-31T00:00:00Z","retries":1,"job":"j"}},"releases":{"ops/a":{
		"source":{"name":"a","namespace":"ops","chart":"oci://r/a"},"when":"beforeNodes","order":2,"from":"1.0.0",
		"to":"2.0.0","fromRevision":4,"toRevision":5}}}}}`
	records, err := read(stored, cluster)
	require.NoError(t, err)
	cluster.CreatedAt = cluster.CreatedAt.UTC()
	require.JSONEq(t, stored, string(plan.MustEncode(document{Format: format, Cluster: cluster, Hops: records})))

	records, err = read(stored, api.ClusterIdentity{ARN: "shop", CreatedAt: time.Unix(3000, 0)})
	require.NoError(t, err)
	require.Empty(t, records, "a backup that was restored to a new cluster")
	for _, content := range []string{"", `{"format":2,"hops":{}}`} {
		_, err = read(content, cluster)
		require.ErrorContains(t, err, "is damaged, or was written by a newer eksflow")
	}
}
