package kube

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/problem"
)

const migrateJob = `{kind: Job, metadata: {namespace: shop, name: migrate}}`

func jobPod(name, created, status string) string {
	return fmt.Sprintf(`{kind: Pod, status: {%s},
	  metadata: {namespace: shop, name: %s, creationTimestamp: "%s-01-01T00:00:00Z",
	    labels: {batch.kubernetes.io/controller-uid: migrate}}}`,
		status, name, created)
}

func TestWaitForAJobSaysWhatHoldsIt(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, migrateJob)
	client := connect(t, cluster, guard.Approval{})
	// Each step adds to the cluster.
	for _, step := range []struct{ object, want string }{
		{migrateJob, "it has no pod; see its events"},
		{
			`{kind: Event, metadata: {namespace: shop, name: e}, involvedObject: {uid: migrate}, type: Warning, ` +
				`reason: FailedCreate, message: exceeded quota}`,
			"it has no pod: FailedCreate: exceeded quota",
		},
		{
			`{kind: Job, metadata: {namespace: shop, name: migrate}, spec: {suspend: true}}`,
			"it has no pod, since it is suspended",
		},
		{
			jobPod("z", "2001",
				`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no room}]`),
			"pod z has no node: Unschedulable: no room",
		},
		{
			jobPod("u", "2002",
				`containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]`),
			"pod u: container main is in ImagePullBackOff: not found",
		},
		{
			jobPod("x", "2003",
				`initContainerStatuses: [{name: init, state: {terminated: {reason: OOMKilled, exitCode: 137}}}],
			  containerStatuses: [{name: main, state: {waiting: {reason: PodInitializing}}}]`),
			"pod x: container init ended with OOMKilled (exit code 137)",
		},
		{
			jobPod("w", "2004", `containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]`),
			"pod w: ContainerCreating",
		},
		{jobPod("v", "2005", `phase: Running`), "pod v is Running"},
	} {
		cluster.Add(step.object)
		why, err := client.WhyUnfinished(t.Context(), cluster.Get("Job shop/migrate"))
		require.NoError(t, err)
		require.Equal(t, step.want, why)
	}
	why, err := client.WhyUnfinished(t.Context(), cluster.Get("Pod shop/w"))
	require.NoError(t, err)
	require.Equal(t, "pod w: ContainerCreating", why)
}

func TestCheckJobIsCreatedOnceAndAwaited(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	client := connect(t, cluster, guard.Approval{})
	run := func() error {
		return client.RunJob(t.Context(),
			&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "migrate"}})
	}
	requireWaiting(t, run(), "Job shop/migrate to complete (it has no pod")
	cluster.Add(jobPod("a", "2001", `containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}},
	  lastState: {terminated: {reason: Error, exitCode: 1}}}]`))
	requireWaiting(t, run(), "(pod a: container main is in CrashLoopBackOff, after Error (exit code 1))")
	cluster.Patch("Job shop/migrate", `status: {conditions: [{type: Failed, status: "True", message: backoff limit}]}`)
	requirePermanent(t, run(), problem.Failed, "backoff limit")
	cluster.Patch("Job shop/migrate", `status: {conditions: [{type: Complete, status: "True"}]}`)
	require.NoError(t, run())
	require.Equal(t, []string{"create Job shop/migrate"}, cluster.Writes())
}
