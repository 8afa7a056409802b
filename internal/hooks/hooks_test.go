package hooks

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/hoprecord"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

// fixture is a cluster on 1.33.
type fixture struct {
	*steptest.Cluster
	t   *testing.T
	ctx context.Context
}

func newFixture(t *testing.T) fixture {
	return fixture{steptest.New(t), t, fence.NewContext(t.Context(), func(context.Context) error { return nil })}
}

type noProgress struct{}

func (noProgress) WaitingFor(context.Context, string)            {}
func (noProgress) RecordPoll(time.Duration, error) time.Duration { return 0 }

// activity returns an attempt at the activity with an ID.
func (f fixture) activity(id string) *step.Attempt {
	attempt := f.Attempt()
	attempt.ID = id
	attempt.Resumable = true
	attempt.Progress = noProgress{}
	attempt.Secrets = secrets.NewResolver(func(context.Context, secrets.Reference) (string, error) {
		return "correct-horse\n", nil
	})
	return attempt
}

func (f fixture) jobs() []batchv1.Job {
	client, err := f.Attempt().Kube(f.ctx)
	require.NoError(f.t, err)
	list, err := client.Typed().BatchV1().Jobs("ops").List(f.ctx, metav1.ListOptions{})
	require.NoError(f.t, err)
	return list.Items
}

// finishJobs gives every Job that is running a final condition.
func (f fixture) finishJobs(how batchv1.JobConditionType) {
	for _, job := range f.jobs() {
		if len(job.Status.Conditions) == 0 {
			job.Status.Conditions = []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue, Message: "exit 3"}}
			f.Put("jobs/"+job.Name, job)
		}
	}
}

func requireFailed(t *testing.T, err error, parts ...string) {
	t.Helper()
	var failed *problem.Error
	require.ErrorAs(t, err, &failed)
	require.Equal(t, problem.Failed, failed.Kind)
	for _, part := range parts {
		require.Contains(t, failed.Message, part)
	}
}

var backup = Request{Hop: 34, Hook: api.Hook{Name: "backup", When: api.BeforeControlPlane, Job: json.RawMessage(`{
	"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "ops"}, "spec": {"ttlSecondsAfterFinished": 0,
	"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "backup",
	"env": [{"name": "TAG", "value": "$(EKSFLOW_HOP)"}]}]}}}}`)}}

func TestJobRunsOnceAcrossRuns(t *testing.T) {
	f := newFixture(t)
	steptest.RequireWaiting(t, RunJob(f.ctx, f.activity("first run"), backup), "to complete")
	steptest.RequireWaiting(t, RunJob(f.ctx, f.activity("second run"), backup), "to complete")
	require.Len(t, f.jobs(), 1)
	job := f.jobs()[0]
	require.Equal(t, minJobTTL, *job.Spec.TTLSecondsAfterFinished)
	require.Equal(t, []corev1.EnvVar{
		{Name: "EKSFLOW_CLUSTER", Value: "shop"}, {Name: "EKSFLOW_REGION", Value: "us-west-2"},
		{Name: "EKSFLOW_HOP", Value: "1.34"}, {Name: "EKSFLOW_POINT", Value: "beforeControlPlane"},
		{Name: "TAG", Value: "$(EKSFLOW_HOP)"},
	}, job.Spec.Template.Spec.Containers[0].Env)

	f.finishJobs(batchv1.JobComplete)
	require.NoError(t, RunJob(f.ctx, f.activity("second run"), backup))
	f.Put("jobs/"+job.Name, nil)
	require.NoError(t, RunJob(f.ctx, f.activity("third run"), backup))
	require.Empty(t, f.jobs())
}

func TestFailedJobRunsAgainOnlyAfterAResume(t *testing.T) {
	f := newFixture(t)
	steptest.RequireWaiting(t, RunJob(f.ctx, f.activity("a"), backup), "to complete")
	f.finishJobs(batchv1.JobFailed)
	for range 2 { // The second is the retry of an attempt whose worker died before it could report.
		requireFailed(t, RunJob(f.ctx, f.activity("a"), backup), "hook backup for 1.34", "exit 3", "resume --skip")
	}
	require.Len(t, f.jobs(), 1)
	for range 2 {
		steptest.RequireWaiting(t, RunJob(f.ctx, f.activity("resumed"), backup), "to complete")
	}
	require.Len(t, f.jobs(), 2)
}

func TestJobThatVanishesIsNotCreatedAgain(t *testing.T) {
	f := newFixture(t)
	steptest.RequireWaiting(t, RunJob(f.ctx, f.activity("a"), backup), "to complete")
	f.Put("jobs/"+f.jobs()[0].Name, nil)
	requireFailed(t, RunJob(f.ctx, f.activity("a"), backup), "was deleted before its result was seen")
	require.Empty(t, f.jobs())
}

func TestCallKeepsItsKeyUntilItIsRefused(t *testing.T) {
	f := newFixture(t)
	statuses := []int{http.StatusBadGateway, http.StatusTooManyRequests, http.StatusFound, http.StatusAccepted}
	var keys []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, `{"cluster":"shop","region":"us-west-2","arn":"","hook":"tell","hop":"1.34",
			"point":"afterNodes"}`, string(body))
		assert.Equal(t, "POST Bearer correct-horse", r.Method+" "+r.Header.Get("Authorization"))
		w.Header().Set("Location", "/login")
		w.WriteHeader(statuses[len(keys)])
		keys = append(keys, r.Header.Get("Idempotency-Key"))
	}))
	defer server.Close()
	tell := Request{
		Hop: 34, Hook: api.Hook{Name: "tell", When: api.AfterNodes, URL: server.URL, Token: "${ssm:/token}"},
	}

	require.ErrorIs(t, Call(t.Context(), f.activity("no lock"), tell), fence.ErrWriteWithheld)
	require.EqualError(t, Call(f.ctx, f.activity("a"), tell), "hook tell answered 502 Bad Gateway")
	require.EqualError(t, Call(f.ctx, f.activity("a rerun"), tell), "hook tell answered 429 Too Many Requests")
	requireFailed(t, Call(f.ctx, f.activity("a rerun"), tell), "answered 302")
	for range 2 {
		require.NoError(t, Call(f.ctx, f.activity("resumed"), tell))
	}
	require.Equal(t, []string{keys[0], keys[0], keys[0], keys[3]}, keys)
	require.NotEqual(t, keys[0], keys[3])
}

func TestHopThatWasRolledBackStartsAfresh(t *testing.T) {
	f := newFixture(t)
	hop := func() plan.HopRecord {
		records, err := hoprecord.Read(f.ctx, f.Attempt())
		require.NoError(t, err)
		return records[34]
	}
	require.NoError(t, RecordHop(f.ctx, f.activity("first"), 34, []string{"backup"}))
	require.NoError(t, run(f.ctx, f.activity("first"), backup, func(*try) error { return nil }))
	first := hop()
	require.NoError(t, RecordHop(f.ctx, f.activity("rerun"), 34, []string{"backup"}))
	require.Equal(t, first, hop())

	require.NoError(t, hoprecord.Update(f.ctx, f.Attempt(), 34, func(r *plan.HopRecord) { r.Reached = true }))
	require.NoError(t, RecordHop(f.ctx, f.activity("after the rollback"), 34, []string{"backup"}))
	require.NotEqual(t, first.ID, hop().ID)
	require.Equal(t, map[string]plan.HookRecord{"backup": {}}, hop().Hooks)
}

func TestAwaitedState(t *testing.T) {
	const app = `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {generation: 2},
  spec: {apiKey: hunter22},
  status: {sync: {revision: v1.18.2}, replicas: 3, conditions: [{type: Ready, status: "True"},
    {type: Synced, status: "False", message: no such chart}]}}`
	const rolling = `{apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2},
  spec: {replicas: 1, template: {spec: {containers: [{name: main, image: "a:2"}]}}}, status: {observedGeneration: 1}}`
	const stale = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {generation: 2},
  status: {observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}}`
	for _, test := range []struct{ object, field, value, condition, waiting string }{
		{object: app, field: ".status.sync.revision", value: "v1.18.2", condition: "ready"},
		{object: app, field: "status.replicas", value: "3"},
		{object: app, field: `{.status.conditions[?(@.type=="Ready")].status}`, value: "True"},
		{object: app, field: ".status.sync.revision", value: "v1.19.0", waiting: `not "v1.18.2"`},
		{object: app, field: ".status.history[3].id", value: "4", waiting: "not nothing"},
		{object: app, field: ".spec.apiKey", value: "other", waiting: "not another value"},
		{object: app, field: ".spec", value: "other", waiting: "not another value"},
		{object: app, condition: "Synced", waiting: "it is False: no such chart"},
		{object: stale, condition: "Ready", waiting: "has not seen generation 2"},
		{object: rolling, field: ".spec.template.spec.containers[0].image", value: "a:2", waiting: "to roll out"},
	} {
		object := &kube.Object{}
		require.NoError(t, yaml.Unmarshal([]byte(test.object), object))
		err := checkState(api.WaitFor{Field: test.field, Value: test.value, Condition: test.condition}, object)
		if test.waiting == "" {
			require.NoError(t, err, test.field)
		} else {
			steptest.RequireWaiting(t, err, test.waiting)
		}
	}
}
