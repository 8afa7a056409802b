package monitor_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

// putWeb stores a StatefulSet with one pod.
func putWeb(c *steptest.Cluster, ready corev1.ConditionStatus) {
	web := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}}
	c.Put("nodes/a", steptest.Node("a", "1.33"))
	c.Put("statefulsets/web", web)
	owner := metav1.NewControllerRef(web, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
	c.Put("pods/web-0", corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "web-0", UID: "web-0", OwnerReferences: []metav1.OwnerReference{*owner},
		},
		Spec: corev1.PodSpec{NodeName: "a", RestartPolicy: corev1.RestartPolicyAlways},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		},
	})
}

func TestBaselineLastsUntilItIsClosed(t *testing.T) {
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	rules := monitor.Rules{Opened: true}
	open := func() bool {
		kept, err := monitor.New(rules).OpenBaseline(ctx, c.Attempt())
		require.NoError(t, err)
		return kept
	}
	putWeb(c, corev1.ConditionTrue)
	require.False(t, open())
	require.NoError(t, monitor.New(rules).PollGate(ctx, c.Attempt()))

	putWeb(c, corev1.ConditionFalse)
	require.True(t, open(), "a rerun keeps the healthy baseline")
	require.ErrorContains(t, monitor.New(rules).PollGate(ctx, c.Attempt()), "default/web")

	require.NoError(t, monitor.New(rules).AcceptHealth(ctx, c.Attempt()))
	require.NoError(t, monitor.New(rules).PollGate(ctx, c.Attempt()))

	require.NoError(t, monitor.CloseBaseline(ctx, c.Attempt()))
	require.False(t, open())
}

func TestSampleBecomesTheBaselineOnlyWhileItIsRecent(t *testing.T) {
	for age, isUsed := range map[time.Duration]bool{0: true, time.Minute: false} {
		c := steptest.New(t)
		ctx := awstest.WriteContext(t, guard.Approval{})
		putWeb(c, corev1.ConditionTrue)
		sample, err := monitor.New(monitor.Rules{}).TakeSample(t.Context(), c.Attempt())
		require.NoError(t, err)

		putWeb(c, corev1.ConditionFalse)
		sample.EndedAt = time.Now().Add(-age)
		_, err = monitor.New(monitor.Rules{}).WithSample(sample).OpenBaseline(ctx, c.Attempt())
		require.NoError(t, err)
		err = monitor.New(monitor.Rules{Opened: true}).PollGate(ctx, c.Attempt())
		require.Equal(t, isUsed, err != nil, "only the sample has the pod Ready")

		sample, err = monitor.New(monitor.Rules{}).TakeSample(t.Context(), c.Attempt())
		require.NoError(t, err)
		require.Nil(t, sample, "a rerun keeps the open baseline")
	}
}

func TestGateFailsIfTheOpenedBaselineWasDeleted(t *testing.T) {
	c := steptest.New(t)
	require.NoError(t, monitor.New(monitor.Rules{}).PollGate(t.Context(), c.Attempt()))
	require.ErrorContains(t, monitor.New(monitor.Rules{Opened: true}).PollGate(t.Context(), c.Attempt()),
		"was deleted during the run")
}

func TestURLCheckPassesOnlyOn2xxAndFailsAWatchOnceItStaysDown(t *testing.T) {
	c := steptest.New(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/up" {
			http.Redirect(w, r, "/up", http.StatusFound)
		}
	}))
	defer server.Close()
	require.NoError(t, monitor.ProbeURL(t.Context(), c.Attempt(), api.HealthCheck{URL: server.URL + "/up"}))

	watch := monitor.New(monitor.Rules{}, api.HealthCheck{Name: "login", URL: server.URL})
	steptest.RequireWaiting(t, watch.PollWatch(t.Context(), c.Attempt()), "regression")
	require.ErrorContains(t, watch.PollWatch(t.Context(), c.Attempt()), "login to answer 2xx, not 302")
}
