package deploy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRemovalDeletesCustomResourcesFirstAndNamespacesLast(t *testing.T) {
	c := newCluster(t, widgetCRD)
	request := manifestOf("base", namespace("shop"), configMap("shop/a", ""), claim("shop/db", "gp3"), widget("shop/w"))
	c.setUp(request)
	require.Equal(t, []string{
		"delete Widget shop/w",
		"delete PersistentVolumeClaim shop/db", "delete ConfigMap shop/a", "delete Namespace shop",
	}, c.mustRemove(request))
	require.Empty(t, c.mustRemove(request), "a second removal")
}

func TestRemovalKeepsAdoptedObjectsAndCRDs(t *testing.T) {
	c := newCluster(t, configMap("theirs", "k: v"))
	request := manifestOf("base", configMap("theirs", "k: v"), configMap("ours", "k: v"), widgetCRD)
	c.setUp(request)
	require.Equal(t, []string{"ConfigMap default/ours"}, namesOf(c.planRemoval("manifest.base")))
	kept, err := c.remove(request)
	require.NoError(t, err)
	require.Equal(t, []string{
		"ConfigMap default/theirs, which eksflow did not create",
		"CustomResourceDefinition widgets.example.com, since eksflow never deletes a CRD",
	}, kept)
	require.Equal(t, []string{"delete ConfigMap default/ours"}, c.takeWrites())
}

func TestRemovalKeepsObjectsThatMoveToAnotherItem(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("old", configMap("moved", ""), configMap("moving", ""), configMap("gone", ""))
	c.setUp(request)
	c.mustApply(manifestOf("new", configMap("moved", "")))
	writes := c.mustRemove(request, api.ResourceRef{Kind: "ConfigMap", Namespace: "default", Name: "moving"})
	require.Equal(t, []string{"delete ConfigMap default/gone"}, writes)
}

func TestDroppedObjectStaysUntilItIsPruned(t *testing.T) {
	c := newCluster(t)
	c.setUp(manifestOf("base", configMap("a", ""), configMap("b", "")))
	request := manifestOf("base", configMap("a", ""))
	require.Empty(t, c.mustApply(request))

	dropped := c.plan(request).Dropped
	deletions, err := c.attempt(t.Context()).PlanObjectRemoval(t.Context(), "base", dropped)
	require.NoError(t, err)
	require.Equal(t, []string{"ConfigMap default/b"}, namesOf(deletions))
	_, err = c.removePlanned(plan.ItemRemoval{ID: "manifest.base", OnlyDropped: true}, deletions)
	require.NoError(t, err)
	require.Equal(t, []string{"delete ConfigMap default/b"}, c.takeWrites())
	require.Empty(t, c.record(request).Dropped)
	require.Nil(t, c.plan(request).Change)
}

func TestNamespaceThatGainedDataSinceThePlanIsNotDeleted(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("base", namespace("shop"))
	c.setUp(request)
	approved := c.planRemoval("manifest.base")
	c.Create("kubectl", claim("shop/db", "gp3"))
	_, err := c.removePlanned(plan.ItemRemoval{ID: "manifest.base"}, approved)
	requirePermanent(t, err, problem.Refused, "PersistentVolumeClaim shop/db")
	require.Empty(t, c.takeWrites())
	require.NotZero(t, c.record(request).Format, "the record stays for the next run")
}

func TestRemovalWaitsForAStageAndNamesTheFinalizer(t *testing.T) {
	c := newCluster(t, widgetCRD)
	request := manifestOf("base", configMap("controller", ""), widget("w"))
	c.setUp(request)
	c.setFinalizers("Widget default/w", "example.com/cleanup")
	_, err := c.remove(request)
	requireWaiting(t, err, "Widget default/w", "example.com/cleanup")
	require.NotNil(t, c.Get("ConfigMap default/controller"))

	c.stripAfter = time.Nanosecond
	c.onWait = func(string) {}
	require.Equal(t, []string{"patch Widget default/w", "delete ConfigMap default/controller"}, c.mustRemove(request))
}

func TestWaitForADeletedNamespaceNamesItsConditionsAndFinalizers(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("base", namespace("shop"))
	c.setUp(request)
	c.Create("kubectl", configMap("shop/stuck", ""))
	c.setFinalizers("ConfigMap shop/stuck", "example.com/content")
	c.setFinalizers("Namespace shop", "example.com/namespace")
	_, err := c.remove(request)
	requireWaiting(t, err, "Namespace shop", "example.com/namespace", "finalizers remaining: example.com/content")
}

func TestWaitForAnEmptyNamespaceNamesItsContents(t *testing.T) {
	c := newCluster(t)
	c.setUp(manifestOf("base", namespace("shop")))
	approved := c.planRemoval("manifest.base")
	c.Create("kubectl", configMap("shop/leaving", ""))
	c.setFinalizers("ConfigMap shop/leaving", "example.com/cleanup")
	c.Delete("ConfigMap shop/leaving")
	_, err := c.removePlanned(plan.ItemRemoval{ID: "manifest.base"}, approved)
	requireWaiting(t, err, "Namespace shop to be empty", "ConfigMap shop/leaving")
}
