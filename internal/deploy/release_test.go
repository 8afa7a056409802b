package deploy

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const keepPolicy = "helm.sh/resource-policy: keep"

func withValues(request Request, values string) Request {
	release := *request.Release
	release.Values = toJSON(values)
	request.Release = &release
	return request
}

// installWithHelm leaves a release as the helm CLI would: with no inventory record and none of eksflow's labels.
func (c *testCluster) installWithHelm(request Request) {
	c.t.Helper()
	c.mustApply(request)
	c.Delete("ConfigMap kube-system/eksflow." + inventory.IDOf(request.AnyItem))
	c.Edit("helm", "Secret default/sh.helm.release.v1."+request.Release.Name+".v1", func(secret *kube.Object) {
		labels := secret.GetLabels()
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "eksflow.io/") })
		secret.SetLabels(labels)
	})
}

func TestReleaseIsInstalledUpgradedAndUninstalled(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("shop/a", "k: {{ .Values.k }}, random: r{{ randAlpha 9 }}"))
	request.Release.Namespace = "shop"
	first := withValues(request, "{k: one}")
	require.Equal(t, "Install release shop/web", c.plan(first).Change.Title)
	require.Equal(t, []string{"create Namespace shop", "create ConfigMap shop/a"}, c.mustApply(first))
	require.Empty(t, c.mustApply(first))
	require.Equal(t, []string{"deployed"}, c.revisions())

	second := withValues(request, "{k: two}")
	require.Equal(t, "Upgrade release shop/web", c.plan(second).Change.Title)
	c.mustApply(second)
	require.Equal(t, "two", c.data("ConfigMap shop/a")["k"])
	require.Equal(t, []string{"superseded", "deployed"}, c.revisions())

	require.Equal(t, []string{"delete ConfigMap shop/a"}, c.mustRemove(second))
	require.Empty(t, c.revisions())
}

func TestUpgradeDeletesOnlyDroppedObjectsThatNothingKeeps(t *testing.T) {
	c := newCluster(t)
	c.setUp(releaseOf(t, configMap("a", ""), configMap("dropped", ""), configMap("moved", ""),
		configMap("moving", ""),
		object("v1", "ConfigMap", "policy", keepPolicy, "data: {}"), widgetCRD))
	c.mustApply(manifestOf("base", configMap("moved", "")))
	request := releaseOf(t, configMap("a", ""))
	request.Keep = []api.ResourceRef{{Kind: "ConfigMap", Namespace: "default", Name: "moving"}}
	require.Equal(t, []string{"ConfigMap default/dropped"}, namesOf(c.plan(request).Deletes))
	require.Equal(t, []string{"delete ConfigMap default/dropped"}, c.mustApply(request))
}

func TestUpgradeDoesNotDeleteAClaimWithoutApproval(t *testing.T) {
	c := newCluster(t)
	c.setUp(releaseOf(t, configMap("a", ""), claim("db", "gp3")))
	request := releaseOf(t, configMap("a", ""))
	planned := c.plan(request)
	require.Len(t, planned.Deletes, 1)
	require.NotEmpty(t, planned.Deletes[0].Data)

	planned.Deletes = nil
	requirePermanent(t, c.applyPlanned(request, planned), problem.Refused, "PersistentVolumeClaim default/db")
	require.NotNil(t, c.Get("PersistentVolumeClaim default/db"))
	require.Equal(t, []string{"deployed", "failed"}, c.revisions())
}

func TestDriftIsRepairedWithoutANewRevision(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("a", "edited: chart, controlled: chart"), configMap("deleted", ""))
	c.setUp(request)
	c.setData("kubectl-edit", "ConfigMap default/a", "edited", "manual")
	c.setData("operator", "ConfigMap default/a", "controlled", "operator")
	c.Delete("ConfigMap default/deleted")

	planned := c.plan(request)
	require.Equal(t, "Repair release default/web", planned.Change.Title)
	require.Equal(t, []string{"field-owner"}, checksOf(planned.Findings))
	require.ElementsMatch(t, []string{"patch ConfigMap default/a", "create ConfigMap default/deleted"},
		c.mustApply(request))
	require.Equal(t, map[string]string{"edited": "chart", "controlled": "operator"}, c.data("ConfigMap default/a"))
	require.Equal(t, []string{"deployed"}, c.revisions())
}

func TestFieldThatAPatchRemovedIsNotDrift(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("target", "k: v, removed: x"))
	c.setUp(request)
	c.mustApply(patchOf("ConfigMap", "", "{data: {removed: null}}", ""))
	require.Empty(t, c.mustApply(request))
}

func TestRetriesWhileAWebhookIsDownAddNoRevision(t *testing.T) {
	c := newCluster(t)
	c.Admit(func(object *kube.Object) error {
		if object.GetName() == "a" {
			return apierrors.NewInternalError(errors.New("failed calling webhook"))
		}
		return nil
	})
	request := releaseOf(t, configMap("a", ""))
	for range 2 {
		require.ErrorContains(t, c.apply(request), "failed calling webhook")
	}
	require.Equal(t, []string{"pending-install"}, c.revisions())
	c.Admit(nil)
	c.mustApply(request)
	require.Equal(t, []string{"deployed"}, c.revisions())
}

func TestAdoptedReleaseIsNeitherUpgradedNorUninstalled(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("a", "random: r{{ randAlpha 9 }}"), hookJob("cleanup", "pre-delete", ""))
	c.installWithHelm(request)
	require.Equal(t, "Adopt release default/web", c.plan(request).Change.Title)
	require.Empty(t, c.mustApply(request))

	require.Empty(t, c.planRemoval("release.default.web"))
	require.Empty(t, c.mustRemove(request))
	require.Equal(t, []string{"deployed"}, c.revisions())
}

func TestAdoptionDropsStoredValuesOnlyIfTheFileSaysSo(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t,
		configMap("a", "k: {{ .Values.k | default `none` }}, added: {{ .Values.added | default `none` }}"))
	c.installWithHelm(withValues(request, "{k: stored}"))
	request = withValues(request, "{added: file}")
	require.Equal(t, []string{"stored-values"}, checksOf(c.plan(request).Findings))
	requirePermanent(t, c.apply(request), problem.Refused, "values that the file lacks: k")

	request.Release.StoredValues = api.KeepStoredValues
	c.mustApply(request)
	require.Equal(t, map[string]string{"k": "stored", "added": "file"}, c.data("ConfigMap default/a"))
}

func TestAnotherHelmClientIsAwaited(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("a", ""), hookJob("migrate", "pre-install", ""))
	c.SetJobResult("migrate", "Running")
	requireWaiting(t, c.apply(request))
	c.Edit("helm", "Secret default/sh.helm.release.v1.web.v1", func(secret *kube.Object) {
		unstructured.RemoveNestedField(secret.Object, "metadata", "labels", "eksflow.io/revision")
	})
	requireWaiting(t, c.apply(request), "another Helm client", "pending-install")
}

func TestReleaseDoesNotTakeAnObjectOfUnknownOrigin(t *testing.T) {
	c := newCluster(t, configMap("b", "k: theirs"))
	request := releaseOf(t, configMap("a", ""), configMap("b", "k: chart"))
	require.Equal(t, []string{ownerCheck}, checksOf(c.plan(request).Findings))
	requirePermanent(t, c.apply(request), problem.Refused, "does not belong to release default/web")
	require.Empty(t, c.takeWrites())
	require.Empty(t, c.revisions())
}

func TestReleaseTakesAnotherReleasesObjectOnlyIfPlanned(t *testing.T) {
	c := newCluster(t)
	other := releaseOf(t, configMap("a", "k: theirs"))
	other.Release.Name = "other"
	c.installWithHelm(other)
	request := releaseOf(t, configMap("a", "k: ours"))
	taken := c.plan(request).TakesFrom
	require.Len(t, taken, 1)
	require.Equal(t, "release.default.other", taken[0].Release)
	requirePermanent(t, c.apply(request), problem.Refused, "does not belong")

	request.Take = []api.ResourceRef{taken[0].Object}
	c.mustApply(request)
	require.Equal(t, "ours", c.data("ConfigMap default/a")["k"])
}

func TestObjectThatMovesFromAManifestToAReleaseSurvivesThePrune(t *testing.T) {
	c := newCluster(t)
	old := manifestOf("base", claim("db", "gp3"))
	c.setUp(old)
	c.mustApply(releaseOf(t, claim("db", "gp3")))
	require.Empty(t, c.mustRemove(old))
}

func TestChartCRDsFollowThePolicy(t *testing.T) {
	c := newCluster(t)
	withCRD := func(crd string) Request {
		return releaseOfFiles(t, map[string]string{
			"crds/widget.yaml": string(toJSON(crd)), "templates/w.yaml": widget("w"),
		})
	}
	const crd = "CustomResourceDefinition widgets.example.com"
	require.Equal(t, []string{"create " + crd, "create Widget default/w"}, c.mustApply(withCRD(widgetCRD)))

	request := withCRD(strings.Replace(widgetCRD, "plural: widgets", "plural: widgets, singular: widget", 1))
	require.Equal(t, []string{"crd-policy"}, checksOf(c.plan(request).Findings))
	require.Empty(t, c.mustApply(request))
	request.Release.CRDs = api.UpdateCRDs
	require.Equal(t, []string{"patch " + crd}, c.mustApply(request))
	require.Equal(t, []string{"delete Widget default/w"}, c.mustRemove(request))
}

func TestChartProblemsAreFindings(t *testing.T) {
	c := newCluster(t)
	tooOld := releaseOfFiles(t, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0, kubeVersion: '<1.30.0-0'}",
	})
	require.Equal(t, []string{"chart"}, checksOf(c.plan(tooOld).Findings))
	require.Equal(t, []string{"unknown-kind"}, checksOf(c.plan(releaseOf(t, widget("w"))).ConditionalBlockers))
}

func TestRenderErrorDoesNotQuoteASecret(t *testing.T) {
	c := newCluster(t)
	request := withValues(releaseOf(t, "{{ fail (upper .Values.password) }}"), "{password: '${ssm:/db}'}")
	planned := c.plan(request)
	require.Equal(t, []string{"chart"}, checksOf(planned.Findings))
	err := c.apply(request)
	requirePermanent(t, err, problem.Failed, "does not render")
	require.NotContains(t, strings.ToLower(fmt.Sprint(planned.Findings, planned.Change, err)), secretValue)
}

func TestRepositoryCredentialsGoOnlyToItsOwnOrigin(t *testing.T) {
	chart := packChart(t, map[string]string{"templates/a.yaml": configMap("a", "")})
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		_, _ = w.Write(chart)
	}))
	defer mirror.Close()
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		assert.Equal(t, secretValue, password)
		if r.URL.Path != "/index.yaml" {
			_, _ = w.Write(chart)
			return
		}
		_, _ = fmt.Fprintf(w,
			`entries: {web: [{version: 1.0.0, urls: [web.tgz]}, {version: 2.0.0, urls: ["%s/web.tgz"]},
  {version: 3.0.0, digest: abcd, urls: [web.tgz]}]}`, mirror.URL)
	}))
	defer repository.Close()

	planVersion := func(version string) error {
		item := &api.Release{
			Item: api.Item{Name: "web"}, Namespace: "default", Chart: "web", Repo: repository.URL, Version: version,
		}
		item.Remote = api.Remote{Username: "ci", Password: "${ssm:/repo}"}
		_, err := Deployer{Secrets: newResolver()}.Plan(t.Context(), requestFor(spec.AnyItem{Release: item}))
		return err
	}
	require.NoError(t, planVersion("1.0.0"))
	require.NoError(t, planVersion("2.0.0"))
	requirePermanent(t, planVersion("3.0.0"), problem.BadInput, "not sha256:abcd")
}
