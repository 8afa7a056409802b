package deploy

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// chartAt returns release default/web with a chart whose ConfigMap shows its version and two values.
func chartAt(t *testing.T, version, metadata string, more map[string]string) Request {
	files := map[string]string{
		"Chart.yaml":  "{apiVersion: v2, name: web, version: " + version + metadata + "}",
		"values.yaml": "{size: small, mode: mode-" + version + "}",
		"templates/all.yaml": configMap("web",
			`chart: "{{ .Chart.Version }}", size: "{{ .Values.size }}", mode: "{{ .Values.mode }}"`),
	}
	maps.Copy(files, more)
	return releaseOfFiles(t, files)
}

func moveTo(request Request, version string) MoveRequest {
	return MoveRequest{
		Release: request.Release,
		Move:    plan.ReleaseMove{Release: "default/web", Hop: 35, When: api.AfterControlPlane, To: version},
	}
}

// installedByOthers installs a release, and leaves no trace of it in the inventory.
func (c *testCluster) installedByOthers(request Request, values string) {
	request.Release.Values = toJSON(values)
	c.setUp(request)
	ctx := c.writable(nil, guard.Records)
	require.NoError(c.t, inventory.NewStore(c.attempt(ctx).Kube).Delete(ctx, inventory.IDOf(request.AnyItem)))
}

func (c *testCluster) tryMove(request MoveRequest) plan.TriedMove {
	tried, err := c.attempt(c.t.Context()).TryMove(c.t.Context(), request)
	require.NoError(c.t, err)
	return tried
}

func (c *testCluster) move(request MoveRequest, tried plan.TriedMove) error {
	request.Move.Content = tried.Content
	ctx := c.writable(tried.Deletes, tried.Rules...)
	return c.attempt(ctx).Move(ctx, request, func(plan.InstalledRelease, int) error { return nil })
}

func TestMoveKeepsValuesAndARollbackRestoresThem(t *testing.T) {
	c := newCluster(t)
	old := chartAt(t, "1.0.0", "", map[string]string{"templates/old.yaml": configMap("old", "")})
	c.installedByOthers(old, "{size: large}")
	next := chartAt(t, "2.0.0", "", nil)
	forward := moveTo(next, "2.0.0")
	tried := c.tryMove(forward)
	require.Equal(t, []string{"ConfigMap default/old"}, namesOf(tried.Deletes))
	for range 2 {
		require.NoError(t, c.move(forward, tried))
	}
	require.Equal(t, map[string]string{"chart": "2.0.0", "size": "large", "mode": "mode-2.0.0"},
		c.data("ConfigMap default/web"), "the user's values stay, and the new chart's defaults apply")
	require.Equal(t, []string{"superseded", "deployed"}, c.revisions())
	require.Zero(t, c.record(next).Format, "a move must not make the release eksflow's")

	forward = moveTo(chartAt(t, "3.0.0", "", nil), "3.0.0")
	forward.Release.Values = toJSON("{mode: new}")
	require.NoError(t, c.move(forward, c.tryMove(forward)))
	require.Equal(t, "new", c.data("ConfigMap default/web")["mode"])

	back := MoveRequest{Move: plan.ReleaseMove{Hop: 33, To: "1.0.0", Recorded: old.Release, ValuesOf: 1}}
	require.NoError(t, c.move(back, c.tryMove(back)))
	require.Equal(t, map[string]string{"chart": "1.0.0", "size": "large", "mode": "mode-1.0.0"},
		c.data("ConfigMap default/web"))
	require.NotNil(t, c.Get("ConfigMap default/old"))
}

func TestMoveIsRenderedForTheVersionThatItMeets(t *testing.T) {
	c := newCluster(t)
	c.installedByOthers(chartAt(t, "1.0.0", "", nil), "{}")
	request := moveTo(chartAt(t, "2.0.0", `, kubeVersion: ">=1.35.0-0"`, nil), "2.0.0")
	require.Empty(t, c.tryMove(request).Findings)
	request.Move.When = api.BeforeControlPlane
	require.Equal(t, []string{"chart"}, checksOf(c.tryMove(request).Findings))

	back := moveTo(chartAt(t, "0.9.0", `, kubeVersion: "<1.31.0-0"`, nil), "0.9.0")
	back.Move.Recorded, back.Move.Hop = back.Release, 30
	require.Empty(t, c.tryMove(back).Findings)
}

func TestStoredValueThatTheNewChartRefusesIsNamedWithoutSecrets(t *testing.T) {
	c := newCluster(t)
	c.installedByOthers(chartAt(t, "1.0.0", "", nil), "{legacy: true, licence: abc-123-xyz}")
	schema := `{"properties": {"size": {}, "mode": {}, "licence": {"pattern": "^[0-9]+$"}},
  "additionalProperties": false}`
	request := moveTo(chartAt(t, "2.0.0", "", map[string]string{"values.schema.json": schema}), "2.0.0")
	findings := c.tryMove(request).Findings
	require.Len(t, findings, 1)
	require.Contains(t, findings[0].Message, "legacy")
	require.NotContains(t, findings[0].Message, "abc-123-xyz")

	request.Release.Values = toJSON(`{legacy: null, licence: "123"}`)
	require.Empty(t, c.tryMove(request).Findings, "null removes a stored value")
}

func TestChartThatChangedAfterThePlanIsNotDeployed(t *testing.T) {
	c := newCluster(t)
	c.installedByOthers(chartAt(t, "1.0.0", "", nil), "{}")
	tried := c.tryMove(moveTo(chartAt(t, "2.0.0", "", nil), "2.0.0"))
	other := moveTo(chartAt(t, "2.0.0", ", description: other", nil), "2.0.0")
	requirePermanent(t, c.move(other, tried), problem.Failed, "has changed since the plan was made")
	require.Equal(t, []string{"deployed"}, c.revisions())
}

func TestReleaseOfFluxIsToldByItsObjects(t *testing.T) {
	c := newCluster(t)
	c.installedByOthers(releaseOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: web,
	  labels: {helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: flux}}}`), "{}")
	installed, found, err := c.attempt(t.Context()).ReadInstalled("default/web")
	require.NoError(t, err)
	require.True(t, found)
	require.Equal(t, plan.InstalledRelease{
		Chart: "web", Version: "1.0.0", Revision: 1, GitOpsOwner: "Flux's HelmRelease flux/web",
	}, installed)
	_, found, err = c.attempt(t.Context()).ReadInstalled("default/other")
	require.NoError(t, err)
	require.False(t, found)
}
