package deploy

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestManifestIsAppliedInDependencyOrderAndOnlyOnce(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("base", widget("shop/w"), claim("shop/db", "gp3"), configMap("shop/a", "k: v"), widgetCRD,
		namespace("shop"))
	require.Empty(t, c.plan(request).Findings)
	// The new kind is served only after the client has discovered it again.
	c.onWait = func(awaited string) { require.Contains(t, awaited, "the cluster to serve Widget") }
	require.Equal(t, []string{
		"create CustomResourceDefinition widgets.example.com", "create Namespace shop", "create ConfigMap shop/a",
		"create PersistentVolumeClaim shop/db", "create Widget shop/w",
	}, c.mustApply(request))
	require.True(t, c.record(request).Ready)
	require.Empty(t, c.mustApply(request))
}

func TestManifestIsRecordedBeforeItsFirstWrite(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("base", configMap("a", "k: v"), configMap("missing/b", "k: v"))
	requireWaiting(t, c.apply(request), "a dependency of ConfigMap missing/b")
	require.False(t, c.record(request).Ready)
	require.Equal(t, []string{"delete ConfigMap default/a"}, c.mustRemove(request))
}

func TestManifestIsPlannedWithoutKubernetesAccess(t *testing.T) {
	planned, err := Deployer{Secrets: newResolver()}.Plan(t.Context(), manifestOf("base", configMap("a", "k: v")))
	require.NoError(t, err)
	require.Equal(t, []api.FieldChange{{Path: "ConfigMap default/a", To: "created"}}, planned.Change.Fields)
}

func TestApplyRefusesContentThatWasNotPlanned(t *testing.T) {
	c := newCluster(t)
	planned := c.plan(manifestOf("base", configMap("a", "k: planned")))
	err := c.applyPlanned(manifestOf("base", configMap("a", "k: other")), planned)
	requirePermanent(t, err, problem.Refused, "changed since the plan")
	require.Empty(t, c.takeWrites())
}

func TestBadManifestsAreRefused(t *testing.T) {
	for want, request := range map[string]Request{
		"twice":          manifestOf("base", configMap("a", "k: v"), configMap("a", "k: w")),
		"literal secret": manifestOf("base", object("v1", "Secret", "a", "", "stringData: {password: hunter2}")),
	} {
		_, err := Deployer{Secrets: newResolver()}.Plan(t.Context(), request)
		requirePermanent(t, err, problem.BadInput, want)
	}
}

func TestUnknownKindIsAFindingAndStopsTheApplyBeforeAnyWrite(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("base", configMap("a", "k: v"), widget("w"))
	require.Equal(t, []string{"unknown-kind"}, checksOf(c.plan(request).ConditionalBlockers))
	requireWaiting(t, c.apply(request), "the cluster to serve Widget")
	require.Empty(t, c.takeWrites())
}

func TestSecretReferenceIsResolvedButNeverShown(t *testing.T) {
	c := newCluster(t, object("v1", "Secret", "db", "", "data: {password: b2xkLXBhc3N3b3Jk}"))
	request := manifestOf("base", object("v1", "Secret", "db", "", "stringData: {password: '${ssm:/db}'}"))
	encoded := base64.StdEncoding.EncodeToString([]byte(secretValue))
	shown := fmt.Sprint(c.plan(request).Change.Fields)
	require.Contains(t, shown, "password")
	require.NotRegexp(t, secretValue+"|"+encoded+"|b2xkLXBhc3N3b3Jk", shown)
	c.mustApply(request)
	require.Equal(t, encoded, c.data("Secret default/db")["password"])
}

func TestContentDigestDoesNotDependOnASecretValue(t *testing.T) {
	for name, requestWith := range map[string]func(value string) Request{
		"manifest": func(value string) Request {
			return manifestOf("base", object("v1", "Secret", "a", "", "data: {k: "+value+"}"))
		},
		"merge patch": func(value string) Request {
			return patchOf("Secret", api.MergePatch, "{data: {k: "+value+"}}", "")
		},
		"JSON patch": func(value string) Request {
			return patchOf("Secret", api.JSONPatch, "[{op: add, path: /data/k, value: "+value+"}]", "")
		},
	} {
		var digests []string
		for _, value := range []string{"b25l", "dHdv"} {
			request := requestWith(value)
			request.Encrypted = true
			planned, err := Deployer{Secrets: newResolver()}.Plan(t.Context(), request)
			require.NoError(t, err)
			digests = append(digests, planned.Content)
		}
		require.Equal(t, digests[0], digests[1], name)
	}
}

func TestManifestTakesOverFromKubectl(t *testing.T) {
	c := newCluster(t, configMap("a", "k: old, stale: x"))
	request := manifestOf("base", configMap("a", "k: new"))
	require.Empty(t, c.plan(request).Findings)
	c.mustApply(request)
	require.Equal(t, map[string]string{"k": "new"}, c.data("ConfigMap default/a"))
}

func TestFieldOfAnotherManagerBlocksUnlessForced(t *testing.T) {
	c := newCluster(t)
	request := manifestOf("base", configMap("a", "k: ours"))
	c.setUp(request)
	c.setData("operator", "ConfigMap default/a", "k", "theirs")
	require.Equal(t, []string{"field-conflict"}, checksOf(c.plan(request).Findings))
	requirePermanent(t, c.apply(request), problem.Rejected, "ConfigMap default/a")
	require.Equal(t, "theirs", c.data("ConfigMap default/a")["k"])

	request.Manifest.ForceConflicts = true
	c.mustApply(request)
	require.Equal(t, "ours", c.data("ConfigMap default/a")["k"])
}

func TestImmutableFieldBlocksUnlessTheObjectIsRecreated(t *testing.T) {
	c := newCluster(t)
	c.setUp(manifestOf("base", claim("db", "gp2")))
	request := manifestOf("base", claim("db", "gp3"))
	require.Equal(t, []string{"immutable-field"}, checksOf(c.plan(request).Findings))

	request.Manifest.Recreate = true
	planned := c.plan(request)
	require.True(t, planned.Change.OneWay)
	require.Equal(t, []string{"PersistentVolumeClaim default/db"}, namesOf(planned.Replaces))
	require.NotEmpty(t, planned.Replaces[0].Data)
	c.onWait = func(string) {}
	require.Equal(t, []string{"delete PersistentVolumeClaim default/db", "create PersistentVolumeClaim default/db"},
		c.mustApply(request))
}

func TestRecreateDeletesNothingUnlessItCanSucceed(t *testing.T) {
	for check, breakIt := range map[string]func(*testCluster){
		"server-dry-run": func(c *testCluster) {
			c.Admit(func(object *kube.Object) error {
				if object.GetKind() == "PersistentVolumeClaim" && object.GetUID() == "" {
					return kubetest.Invalid(object, "unsupported value")
				}
				return nil
			})
		},
		"claim-in-use": func(c *testCluster) {
			c.Create("kubectl",
				object("v1", "Pod", "app", "", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: db}}]}"))
		},
	} {
		t.Run(check, func(t *testing.T) {
			c := newCluster(t)
			c.setUp(manifestOf("base", claim("db", "gp2")))
			breakIt(c)
			request := manifestOf("base", claim("db", "gp3"))
			request.Manifest.Recreate = true
			require.Equal(t, []string{check}, checksOf(c.plan(request).Findings))
			require.Error(t, c.apply(request))
			require.Empty(t, c.takeWrites())
		})
	}
}

func statefulSet(replicas int) string {
	return object("apps/v1", "StatefulSet", "db", "",
		fmt.Sprintf(`spec: {replicas: %d, volumeClaimTemplates: [{metadata: {name: data}}],
		persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}`, replicas))
}

func TestScaleDownThatDeletesClaimsNeedsApproval(t *testing.T) {
	c := newCluster(t, statefulSet(2), claim("data-db-0", "gp3"), claim("data-db-1", "gp3"))
	request := manifestOf("base", statefulSet(1))
	request.Manifest.Wait = new(false)
	planned := c.plan(request)
	require.Equal(t, []string{"PersistentVolumeClaim default/data-db-1"}, namesOf(planned.Replaces))

	planned.Replaces = nil
	requirePermanent(t, c.applyPlanned(request, planned), problem.Refused, "data-db-1")
	require.Empty(t, c.takeWrites())
	require.Contains(t, c.mustApply(request), "patch StatefulSet default/db")
}

func jobWithTTL(image string) string {
	return object("batch/v1", "Job", "migrate", "", "spec: {ttlSecondsAfterFinished: 0, image: "+image+"}")
}

func TestCollectedJobRunsAgainOnlyWhenItChanges(t *testing.T) {
	c := newCluster(t)
	require.Contains(t, c.mustApply(manifestOf("base", jobWithTTL("one"))), "create Job default/migrate")
	require.Nil(t, c.Get("Job default/migrate"), "its own TTL was restored")
	require.Empty(t, c.mustApply(manifestOf("base", jobWithTTL("one"))))
	require.Empty(t, c.mustApply(manifestOf("renamed", jobWithTTL("one"))))
	require.Contains(t, c.mustApply(manifestOf("base", jobWithTTL("two"))), "create Job default/migrate")
}

func TestFailedJobWithZeroTTLFailsTheApply(t *testing.T) {
	c := newCluster(t)
	c.SetJobResult("migrate", "Failed")
	request := manifestOf("base", jobWithTTL("one"))
	requirePermanent(t, c.apply(request), problem.Failed, "BackoffLimitExceeded")
	require.Empty(t, c.record(request).SucceededJobs)
}

func TestWaitForAJobNamesItsPodAndReason(t *testing.T) {
	c := newCluster(t)
	c.SetJobResult("migrate", "Running")
	c.onWait = func(string) { c.createStuckPod("migrate") }
	requireWaiting(t, c.apply(manifestOf("base", jobWithTTL("one"))),
		"Job default/migrate to finish", "migrate-x1", "ImagePullBackOff")
}

func TestWaitForATerminatingNamespaceNamesWhatHoldsIt(t *testing.T) {
	release := releaseOf(t, configMap("shop/a", "k: v"))
	release.Release.Namespace = "shop"
	for name, request := range map[string]Request{
		"manifest":                     manifestOf("base", configMap("shop/a", "k: v")),
		"release in it":                release,
		"release with an object in it": releaseOf(t, configMap("shop/a", "k: v")),
		"release with a hook in it":    releaseOf(t, hookJob("shop/migrate", "post-install", "")),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, namespace("shop"), configMap("shop/stuck", ""))
			planned := c.plan(request)
			c.setFinalizers("ConfigMap shop/stuck", "example.com/cleanup")
			c.Delete("Namespace shop")
			requireWaiting(t, c.applyPlanned(request, planned), "Namespace shop",
				"finalizers remaining: example.com/cleanup")
		})
	}
}

func TestPlanNamesWhatHoldsATerminatingNamespace(t *testing.T) {
	c := newCluster(t, namespace("shop"))
	c.setFinalizers("Namespace shop", "example.com/cleanup")
	c.Delete("Namespace shop")
	for _, request := range []Request{
		manifestOf("base", configMap("shop/a", "k: v")), releaseOf(t, configMap("shop/a", "k: v")),
	} {
		_, err := c.attempt(t.Context()).Plan(t.Context(), request)
		requireWaiting(t, err, "Namespace shop", "example.com/cleanup")
	}
}

func TestReplacementServiceIsValidatedWithoutTheAddressesInUse(t *testing.T) {
	service := func(spec string) *kube.Object {
		parsed := &kube.Object{}
		require.NoError(t, parsed.UnmarshalJSON(toJSON(object("v1", "Service", "web", "", "spec: "+spec))))
		return parsed
	}
	live := service("{clusterIP: 10.0.0.1, ports: [{port: 80, nodePort: 30080}]}")
	desired := service("{clusterIP: 10.0.0.1, ports: [{port: 80, nodePort: 30080}, {port: 81, nodePort: 30081}]}")
	require.Equal(t, service("{ports: [{port: 80}, {port: 81, nodePort: 30081}]}"), withoutAddressesOf(live, desired))
}
