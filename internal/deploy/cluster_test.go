package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// secretValue is what every secret reference resolves to.
const secretValue = "correct-horse-battery"

// These begin the names of the objects that store inventory records and Helm revisions.
const (
	recordPrefix   = "ConfigMap kube-system/eksflow."
	revisionPrefix = "sh.helm.release.v1."
)

// testCluster runs the package against a fake API server, through the real client with its fence and delete guard.
type testCluster struct {
	*kubetest.Server
	t *testing.T
	// writesTaken is how many of the server's writes takeWrites has seen.
	writesTaken int
	// onWait, if set, runs once, at the next wait. Any other wait ends the attempt with its problem.NotYet.
	onWait func(awaited string)
	// stripAfter is passed to each attempt.
	stripAfter time.Duration
}

// newCluster starts a fake API server with objects that kubectl created, and marks the test as parallel.
func newCluster(t *testing.T, objects ...string) *testCluster {
	t.Helper()
	t.Parallel()
	c := &testCluster{Server: kubetest.NewWithControllers(t), t: t}
	c.Create("kubectl-create", objects...)
	return c
}

// attempt returns what one activity attempt would use.
func (c *testCluster) attempt(ctx context.Context) Deployer {
	token := func(context.Context) (string, error) { return "token", nil }
	client, err := kube.Connect(ctx, kube.Endpoint{URL: c.URL, CA: c.CA, Token: token})
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return Deployer{
		Kube: client, Secrets: newResolver(), Poll: c.poll, Deadline: time.Now().Add(time.Hour),
		StripFinalizersAfter: c.stripAfter, Variables: lookUpIn("vpc-1"),
	}
}

func newResolver() *secrets.Resolver {
	return secrets.NewResolver(func(context.Context, secrets.Reference) (string, error) { return secretValue, nil })
}

func (c *testCluster) poll(check func() error) error {
	err := check()
	notYet, waiting := errors.AsType[*problem.NotYet](err)
	if !waiting || c.onWait == nil {
		return err
	}
	onWait := c.onWait
	c.onWait = nil
	onWait(notYet.Awaited)
	return check()
}

// writable returns a context that allows writes, and the given deletes.
func (c *testCluster) writable(deletions []api.Deletion, rules ...api.DeleteRule) context.Context {
	approval := guard.Approval{Rules: rules}
	for _, deletion := range deletions {
		approval.Keys = append(approval.Keys, guard.ApprovalKey(deletion))
	}
	return guard.WithApproval(fence.NewContext(c.t.Context(), func(context.Context) error { return nil }), approval)
}

// plan plans an item. Its context allows no write.
func (c *testCluster) plan(request Request) apply.ItemPlan {
	c.t.Helper()
	planned, err := c.attempt(c.t.Context()).Plan(c.t.Context(), request)
	require.NoError(c.t, err)
	return planned
}

// applyPlanned applies an item, approving only the deletes in its plan.
func (c *testCluster) applyPlanned(request Request, planned apply.ItemPlan) error {
	request.ContentDigest = planned.Content
	ctx := c.writable(slices.Concat(planned.Deletes, planned.Replaces), planned.Rules...)
	return c.attempt(ctx).Apply(ctx, request)
}

func (c *testCluster) apply(request Request) error {
	c.t.Helper()
	return c.applyPlanned(request, c.plan(request))
}

// setUp applies an item that a test only starts from, without the cost of mustApply's second plan.
func (c *testCluster) setUp(request Request) {
	c.t.Helper()
	require.NoError(c.t, c.apply(request))
	c.takeWrites()
}

// mustApply applies an item, checks that a new plan is empty, and returns the writes.
func (c *testCluster) mustApply(request Request) []string {
	c.t.Helper()
	c.takeWrites()
	require.NoError(c.t, c.apply(request))
	require.Nil(c.t, c.plan(request).Change, "the plan after an apply")
	return c.takeWrites()
}

func (c *testCluster) planRemoval(id string) []api.Deletion {
	c.t.Helper()
	deletions, err := c.attempt(c.t.Context()).PlanRemoval(c.t.Context(), id)
	require.NoError(c.t, err)
	return deletions
}

func (c *testCluster) removePlanned(removal plan.ItemRemoval, deletions []api.Deletion) (kept []string, err error) {
	ctx := c.writable(deletions, guard.Records, guard.Hooks)
	return c.attempt(ctx).Remove(ctx, removal)
}

func (c *testCluster) remove(request Request, keep ...api.ResourceRef) (kept []string, err error) {
	c.t.Helper()
	id := inventory.IDOf(request.AnyItem)
	return c.removePlanned(plan.ItemRemoval{ID: id, Keep: keep}, c.planRemoval(id))
}

// mustRemove removes an item, checks that its record is gone, and returns the writes.
func (c *testCluster) mustRemove(request Request, keep ...api.ResourceRef) []string {
	c.t.Helper()
	c.takeWrites()
	_, err := c.remove(request, keep...)
	require.NoError(c.t, err)
	require.Nil(c.t, c.Get(recordPrefix+inventory.IDOf(request.AnyItem)), "the inventory record")
	return c.takeWrites()
}

func (c *testCluster) record(request Request) inventory.Record {
	c.t.Helper()
	record, err := inventory.NewStore(c.attempt(c.t.Context()).Kube).Get(c.t.Context(), inventory.IDOf(request.AnyItem))
	require.NoError(c.t, err)
	return record
}

// takeWrites returns the writes since its last call, without those of inventory records and Helm revisions.
func (c *testCluster) takeWrites() []string {
	writes := c.Writes()[c.writesTaken:]
	c.writesTaken += len(writes)
	return slices.DeleteFunc(writes, func(write string) bool {
		return strings.Contains(write, recordPrefix) || strings.Contains(write, revisionPrefix)
	})
}

func (c *testCluster) setData(manager, key, name, value string) {
	c.Edit(manager, key, func(object *kube.Object) {
		require.NoError(c.t, unstructured.SetNestedField(object.Object, value, "data", name))
	})
}

func (c *testCluster) setFinalizers(key string, finalizers ...string) {
	c.Edit("operator", key, func(object *kube.Object) { object.SetFinalizers(finalizers) })
}

// createStuckPod gives a Job in the default Namespace a pod that cannot pull its image.
func (c *testCluster) createStuckPod(job string) {
	c.Create("job-controller", fmt.Sprintf(`{apiVersion: v1, kind: Pod,
	  metadata: {name: %s-x1, namespace: default, labels: {batch.kubernetes.io/controller-uid: %s}},
	  status: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff}}}]}}`,
		job, c.Get("Job default/"+job).GetUID()))
}

func (c *testCluster) data(key string) map[string]string {
	c.t.Helper()
	require.NotNil(c.t, c.Get(key), key)
	data, _, err := unstructured.NestedStringMap(c.Get(key).Object, "data")
	require.NoError(c.t, err)
	return data
}

// revisions returns the status of each stored Helm revision, oldest first.
func (c *testCluster) revisions() (statuses []string) {
	for _, name := range c.Names() {
		if strings.Contains(name, revisionPrefix) {
			statuses = append(statuses, c.Get(name).GetLabels()["status"])
		}
	}
	return statuses
}

func toJSON(document string) json.RawMessage {
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(document, "\t", " ")))
	if err != nil {
		panic(err)
	}
	return data
}

func namespace(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
}

// object returns a flow-style document. name is NAME, in the default Namespace, or NAMESPACE/NAME.
func object(apiVersion, kind, name, annotations, rest string) string {
	dir, name := filepath.Split(name)
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, annotations: {%s}}, %s}",
		apiVersion, kind, cmp.Or(strings.TrimSuffix(dir, "/"), "default"), name, annotations, rest)
}

func configMap(name, data string) string {
	return object("v1", "ConfigMap", name, "", "data: {"+data+"}")
}

func claim(name, class string) string {
	return object("v1", "PersistentVolumeClaim", name, "", "spec: {storageClassName: "+class+"}")
}

func widget(name string) string {
	return object("example.com/v1", "Widget", name, "", "spec: {size: 1}")
}

const widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true}]}}`

func requestFor(item spec.AnyItem) Request {
	return Request{AnyItem: item, MaxFields: 50, Version: 34}
}

func manifestOf(name string, documents ...string) Request {
	item := &api.Manifest{Item: api.Item{Name: name}}
	for _, document := range documents {
		item.Objects = append(item.Objects, toJSON(document))
	}
	return requestFor(spec.AnyItem{Manifest: item})
}

func packChart(t *testing.T, files map[string]string) helm.Chart {
	t.Helper()
	dir := t.TempDir()
	all := map[string]string{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}"}
	maps.Copy(all, files)
	for name, content := range all {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	chart, _, err := helm.Pack(dir)
	require.NoError(t, err)
	return chart
}

// releaseOfFiles returns release default/web, with a local chart of the given files.
func releaseOfFiles(t *testing.T, files map[string]string) Request {
	t.Helper()
	item := &api.Release{
		Item: api.Item{Name: "web"}, Namespace: "default", Chart: "./web", Content: spec.Pack(packChart(t, files)),
	}
	return requestFor(spec.AnyItem{Release: item})
}

func releaseOf(t *testing.T, templates ...string) Request {
	t.Helper()
	return releaseOfFiles(t, map[string]string{"templates/all.yaml": strings.Join(templates, "\n---\n")})
}

func checksOf(findings []api.Finding) (checks []string) {
	for _, finding := range findings {
		checks = append(checks, finding.Check)
	}
	return checks
}

func namesOf(deletions []api.Deletion) (names []string) {
	for _, deletion := range deletions {
		names = append(names, deletion.String())
	}
	return names
}

// requireWaiting checks that err is a wait whose message has all the parts.
func requireWaiting(t *testing.T, err error, parts ...string) {
	t.Helper()
	var notYet *problem.NotYet
	require.ErrorAs(t, err, &notYet)
	for _, part := range parts {
		require.Contains(t, notYet.Awaited, part)
	}
}

func requirePermanent(t *testing.T, err error, kind problem.Kind, part string) {
	t.Helper()
	var permanent *problem.Error
	require.ErrorAs(t, err, &permanent)
	require.Equal(t, kind, permanent.Kind, permanent.Message)
	require.Contains(t, permanent.Message, part)
}
