package kube

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestReadinessOfEachKind(t *testing.T) {
	t.Parallel()
	custom := func(status string) string {
		return `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, generation: 2}, status: {` + status +
			`}}`
	}
	rollout := func(status string) string {
		return `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: r, generation: 2}, status: ` +
			`{observedGeneration: "2", ` + status + `}}`
	}
	newWidget := fmt.Sprintf(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, creationTimestamp: %q}}`,
		time.Now().Add(time.Hour).Format(time.RFC3339))
	cluster := kubetest.New(t, custom(""), rollout(""))
	client := connect(t, cluster, guard.Approval{})
	for _, test := range []struct{ object, class, text string }{
		{object: settings},
		{object: `{kind: PersistentVolumeClaim, metadata: {namespace: shop, name: c}, status: {phase: Pending}}`},
		{object: custom("")},
		{object: custom(`phase: Pending, conditions: [{type: Ready, status: "True"}]`)},
		{object: rollout("phase: Healthy")},
		{newWidget, "not yet", "its controller has written no status yet"},
		{custom("observedGeneration: 1"), "not yet", "has not seen generation 2"},
		{custom("phase: Provisioning"), "not yet", "(its phase is Provisioning)"},
		{rollout("phase: Paused"), "not yet", "promote it"},
		{rollout("phase: Degraded, message: timed out"), "Failed", "its phase is Degraded: timed out"},
		{
			`{kind: Deployment, metadata: {namespace: shop, name: web}, spec: {replicas: 2}}`, "not yet",
			"Deployment shop/web",
		},
		{`{kind: Pod, metadata: {namespace: shop, name: p}, status: {phase: Failed}}`, "Failed", "Pod shop/p failed"},
		{migrateJob, "not yet", "Job shop/migrate (it has no pod"},
		{
			`{kind: Namespace, metadata: {name: shop, finalizers: [a.io/b], ` + deletedAt + `}}`, "not yet",
			"it is being deleted; held by finalizer a.io/b",
		},
	} {
		cluster.Add(test.object)
		live := cluster.Get(refOf(kubetest.Parse(t, test.object)).String())
		err := client.NewReadinessCheck([]api.ObjectRef{refOf(live)}).Check(t.Context())
		if test.class == "" {
			require.NoError(t, err, test.object)
			continue
		}
		require.ErrorContains(t, err, test.text, test.object)
		require.Equal(t, test.class, errorClass(err), test.object)
	}
}
