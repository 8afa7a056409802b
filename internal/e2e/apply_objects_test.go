package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// TestManifestObjects shares one cluster among its cases. Each begins with an empty inventory.
func TestManifestObjects(t *testing.T) {
	shared := setupCluster(t, basicCluster())
	for _, test := range []struct {
		name string
		run  func(*harness)
	}{
		{"a cascade is followed to its end", testCascadingDeletes},
		{
			"a Namespace stays while the file has things in it, and its other contents need waivers",
			testNamespaceIsProtected,
		},
		{"a Namespace that the same prune empties needs no waiver", testEmptiedNamespaceIsDeleted},
		{"a Namespace that gains contents after the approval stays", testLateContentsAreWithheld},
		{"objects that move between items are not deleted", testMovedObjectsAreKept},
		{"an approval does not cover what is added later", testApprovalCoversOnlyItsDeletions},
		{"nothing is recreated until its replacement is proven", testReplacementIsValidatedFirst},
		{"an update that deletes claims needs waivers", testUpdatesThatDeleteClaims},
		{"a Job with a time to live fails if it fails, and otherwise runs once", testCollectedJobsRunOnce},
		{"a custom resource is judged by its phase, once it has a status", testCustomResourcesAreAwaited},
		{"what a pod names is applied before it", testReferencedObjectsAreAppliedFirst},
		{"adoption takes over from kubectl", testAdoptionFromKubectl},
		{"a kind that cannot be listed is not taken for empty", testUnlistableKinds},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := shared.forSubtest(t)
			records := metav1.ListOptions{LabelSelector: "eksflow.io/inventory"}
			require.NoError(t,
				h.adminClient().CoreV1().ConfigMaps("kube-system").
					DeleteCollection(h.ctx, metav1.DeleteOptions{}, records))
			test.run(h)
		})
	}
}

func namespaceNamed(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
}

func claimWith(name, accessMode string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},`+
		` spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}}`, name, accessMode)
}

func plainClaim(name string) string { return claimWith(name, "ReadWriteOnce") }

func manifestItem(name, options string, objects ...string) string {
	return fmt.Sprintf("{name: %s, %sobjects: [%s]}", name, options, strings.Join(objects, ", "))
}

func manifestsFile(items ...string) string { return "manifests: [" + strings.Join(items, ", ") + "]\n" }

func dataLossWaivers(objects ...string) (flags []string) {
	for _, object := range objects {
		flags = append(flags, "--waive", "data-loss:"+object)
	}
	return flags
}

func (h *harness) uid(namespace, object string) string {
	return h.getField(namespace, object, "{.metadata.uid}")
}

func testNamespaceIsProtected(h *harness) {
	settings := configMap("team-settings", "1")
	release := "releases: [{name: web, namespace: team, chart: " + webChart() + ", dependsOn: [base]}]"
	h.apply(manifestsFile(manifestItem("base", "", namespaceNamed("team"), settings)) + release).wantExit(0)
	h.kubectlApply(plainClaim("by-hand"), "-n", "team")
	without := manifestsFile(manifestItem("base", "", settings))
	all := append(dataLossWaivers("Namespace team", "PersistentVolumeClaim team/by-hand"), "--prune")

	h.requireNoWrites(func() {
		h.apply(without+release, all...).wantExit(3).wantOutput("still-in-file",
			"Deployment team/web of web would go with it")
		h.apply(without, "--prune", "--dry-run").wantExit(3).
			wantOutput("it still holds PersistentVolumeClaim team/by-hand]",
				"data-loss:Namespace team", "data-loss:PersistentVolumeClaim team/by-hand")
	})
	h.apply(without, all...).wantExit(0).wantOutput("delete PersistentVolumeClaim team/by-hand, with Namespace team")
	require.Empty(h.t, h.uid("", "namespace/team"))
}

func testEmptiedNamespaceIsDeleted(h *harness) {
	// By name, the Namespace's manifest would be removed first. Its contents must change that order.
	h.apply(manifestsFile(
		manifestItem("a-app", "namespace: brief, ", deployment("app", "app", 1)),
		manifestItem("z-space", "", namespaceNamed("brief"), withMetadata(configMap("own", "1"), "namespace: brief")),
	)).wantExit(0)
	owner := fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: app, uid: %s}]",
		h.uid("brief", "deployment/app"))
	h.kubectlApply(withMetadata(configMap("owned", "1"), owner), "-n", "brief")

	printed := h.apply("", "--prune").wantExit(0).
		wantOutput("delete ConfigMap brief/owned, with Deployment brief/app", "delete Namespace brief").output()
	require.NotContains(h.t, printed, "[data")
	require.Empty(h.t, h.uid("", "namespace/brief"))
}

func testLateContentsAreWithheld(h *harness) {
	h.apply(manifestsFile(manifestItem("raced", "", namespaceNamed("raced"), configMap("raced", "1")))).wantExit(0)
	earlier := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "configmaps/raced"})
	run := h.apply("", "--prune")
	earlier.waitForHits(1)
	h.kubectlApply(plainClaim("late"), "-n", "raced")
	earlier.remove()
	run.wantExit(1).wantOutput("withheld the delete of Namespace raced", "PersistentVolumeClaim raced/late")
	require.Equal(h.t, "Active", h.getField("", "namespace/raced", "{.status.phase}"))
}

func testMovedObjectsAreKept(h *harness) {
	moving, staying := plainClaim("moving"), configMap("staying", "1")
	release := func(objects ...string) string {
		return "releases: [{name: store, namespace: default, chart: " +
			h.writeChart("store", "templates/all.yaml", yamlStream(objects...)) + "}]"
	}
	h.apply(release(moving)).wantExit(0)
	uid := h.uid("default", "pvc/moving")
	require.NotEmpty(h.t, uid)
	h.requireNoWrites(func() {
		h.apply(manifestsFile(manifestItem("one", "", moving, staying),
			manifestItem("two", "namespace: default, ", staying))+release(moving)).wantExit(3).
			wantOutput("object-owner", "PersistentVolumeClaim default/moving", "one, store",
				"ConfigMap default/staying", "one, two")
	})

	pruning := append(dataLossWaivers("PersistentVolumeClaim default/moving"), "--prune")
	for _, file := range []func() string{
		func() string { return manifestsFile(manifestItem("one", "", moving, staying)) },
		func() string { return manifestsFile(manifestItem("one", "", staying), manifestItem("two", "", moving)) },
		func() string { return manifestsFile(manifestItem("renamed", "", staying)) + release(moving) },
		func() string { return manifestsFile(manifestItem("renamed", "", moving)) + release(staying) },
	} {
		require.NotContains(h.t, h.apply(file(), pruning...).wantExit(0).output(), "delete PersistentVolumeClaim")
		require.Equal(h.t, uid, h.getField("default", "pvc/moving", "{.metadata.uid}{.metadata.deletionTimestamp}"))
	}

	// eksflow created it, through Helm, so it goes once no item has it.
	h.apply("", pruning...).wantExit(0).wantOutput("delete PersistentVolumeClaim default/moving [data")
	require.Empty(h.t, h.uid("default", "pvc/moving")+h.uid("default", "configmap/staying"))
}

func testApprovalCoversOnlyItsDeletions(h *harness) {
	objects := []string{configMap("first", "1")}
	h.apply(manifestsFile(manifestItem("growing", "", objects...))).wantExit(0)
	pruning := append(dataLossWaivers("PersistentVolumeClaim default/late"), "--prune")
	hash := h.apply("", append(pruning, "--dry-run", "-o", "json")...).wantExit(0).decodeRun().PlanHash

	for i := range 55 {
		objects = append(objects, configMap(fmt.Sprint("filler-", i), "1"))
	}
	h.apply(manifestsFile(manifestItem("growing", "", append(objects, plainClaim("late"))...))).wantExit(0).
		wantOutput("PersistentVolumeClaim default/late: created")
	h.requireNoWrites(func() {
		h.eksflow(append([]string{"apply", "-f", h.writeClusterFile(""), "--plan-hash", hash}, pruning...)...).
			wantExit(3).wantOutput(hash)
		h.apply(manifestsFile(manifestItem("growing", "", objects[0])), "--prune", "--dry-run").wantExit(3).
			wantOutput("delete PersistentVolumeClaim default/late [data", "delete ConfigMap default/filler-54")
	})
}

func testReplacementIsValidatedFirst(h *harness) {
	service := func(clusterIP, protocol string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: fixed},`+
			` spec: {type: NodePort, clusterIP: %s, ports: [{port: 80, nodePort: 30080, protocol: %s}]}}`,
			clusterIP, protocol)
	}
	file := func(objects ...string) string {
		return manifestsFile(manifestItem("fixed", "namespace: tight, recreate: true, ", objects...))
	}
	h.kubectlApply(yamlStream(namespaceNamed("tight"),
		`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one, namespace: tight}, spec: {hard: `+
			`{services: "1"}}}`))
	h.apply(file(plainClaim("disk"), service("10.100.0.80", "TCP"))).wantExit(0)
	uid := h.uid("tight", "pvc/disk")
	waiver := dataLossWaivers("PersistentVolumeClaim tight/disk")
	h.kubectlApply(`{apiVersion: v1, kind: Pod, metadata: {name: reader}, spec: {containers: [{name: main,
  image: app}],`+
		` volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]}}`, "-n", "tight")

	changed := file(claimWith("disk", "ReadWriteMany"), service("10.100.0.81", "TCP"))
	h.requireNoWrites(func() {
		h.apply(file(claimWith("disk", "ReadWriteonce"), service("10.100.0.81", "TCPP")), waiver...).wantExit(3).
			wantOutput(`Unsupported value: "ReadWriteonce"`, `Unsupported value: "TCPP"`)
		h.apply(changed, waiver...).wantExit(3).wantOutput("claim-in-use", "pod reader")
		h.kubectl("delete", "pod/reader", "-n", "tight", "--force")
		h.apply(changed).wantExit(3).wantOutput("data-loss:PersistentVolumeClaim tight/disk")
	})
	// The port and the quota that the old Service holds are no reason to refuse the new one.
	h.apply(changed, waiver...).wantExit(0).wantOutput("delete Service tight/fixed")
	require.NotEqual(h.t, uid, h.uid("tight", "pvc/disk"))
	require.Equal(h.t, "ReadWriteMany", h.getField("tight", "pvc/disk", "{.spec.accessModes[0]}"))
	require.Equal(h.t, "10.100.0.81", h.getField("tight", "service/fixed", "{.spec.clusterIP}"))
}

func statefulSetWith(name string, replicas int, retention string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s}, spec: {replicas: %d, `+
		`podManagementPolicy: Parallel,`+
		` persistentVolumeClaimRetentionPolicy: {%s}, selector: {matchLabels: {app: %[1]s}},`+
		` template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: db}]}},`+
		` volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: `+
		`{storage: 1Gi}}}}]}}`,
		name, replicas, retention)
}

func testUpdatesThatDeleteClaims(h *harness) {
	file := func(replicas int, definition string) string {
		return manifestsFile(
			manifestItem("db", "wait: false, ", statefulSetWith("db", replicas, "whenScaled: Delete"), definition))
	}
	ledgers := crd("ledgers", "l")
	h.apply(file(3, ledgers)).wantExit(0)
	h.kubectlApply(`{apiVersion: example.com/v1, kind: Kledgers, metadata: {name: books}}`)
	eventually(h.t, "the last claim", func() bool { return h.uid("default", "pvc/data-db-2") != "" })

	h.requireNoWrites(func() {
		printed := h.apply(file(2, strings.Replace(ledgers, "served: true", "served: false", 1))).wantExit(3).
			wantOutput("data-loss:PersistentVolumeClaim default/data-db-2", "data-loss:Kledgers default/books").output()
		require.NotContains(h.t, printed, "data-db-1")
		h.apply(file(3, strings.Replace(ledgers, "name: v1", "name: v2", 1))+
			"patches: [{name: shrink, target: {apiVersion: apps/v1, kind: StatefulSet, name: db}, apply: {spec: "+
			"{replicas: 1}}}]").
			wantExit(3).wantOutput("status.storedVersions", "data-loss:PersistentVolumeClaim default/data-db-1")
	})
	h.apply(file(2, ledgers), dataLossWaivers("PersistentVolumeClaim default/data-db-2")...).wantExit(0)
	eventually(h.t, "the last claim to go", func() bool { return h.uid("default", "pvc/data-db-2") == "" })
	require.NotEmpty(h.t, h.uid("default", "pvc/data-db-1"))
}

func testCollectedJobsRunOnce(h *harness) {
	file := func(item, image string) string {
		return manifestsFile(manifestItem(item, "",
			`{apiVersion: batch/v1, kind: Job, metadata: {name: seed}, spec: {ttlSecondsAfterFinished: 0,`+
				` backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: `+
				image+`}]}}}}`))
	}
	collected := func() { eventually(h.t, "the Job to go", func() bool { return h.uid("default", "job/seed") == "" }) }
	runs := func() int {
		return len(strings.Fields(h.kubectl("get", "events", "--field-selector",
			"involvedObject.name=seed,reason=SuccessfulCreate", "-o", "name")))
	}
	h.apply(file("seed", "failing")).wantExit(1).wantOutput("Job default/seed failed")
	collected()
	h.apply(file("seed", "one")).wantExit(0)
	collected()
	h.requireNoWrites(func() { h.apply(file("seed", "one")).wantExit(0).wantOutput("Nothing to do") })
	h.apply(file("renamed", "one"), "--prune").wantExit(0)
	require.Equal(h.t, 2, runs())
	h.apply(file("renamed", "two")).wantExit(0)
	require.Equal(h.t, 3, runs())
}

func testCustomResourcesAreAwaited(h *harness) {
	definition := strings.NewReplacer("example.com", "argoproj.io", "Krollouts", "Rollout", "storage: true",
		"storage: true, subresources: {status: {}}").
		Replace(crd("rollouts", "r"))
	file := func(image string) string {
		return manifestsFile(manifestItem("canary", "", definition,
			"{apiVersion: argoproj.io/v1, kind: Rollout, metadata: {name: canary}, spec: {image: "+image+"}}"))
	}
	report := func(generation, phase string) {
		h.kubectl("patch", "rollout/canary", "--subresource", "status", "--type", "merge", "-p",
			fmt.Sprintf(`{"status":{"observedGeneration":%q,"phase":%q,"message":"as reported"}}`, generation, phase))
	}
	run := h.apply(file("one")).wantOutput("no status yet")
	report("1", "Progressing")
	run.wantOutput("its phase is Progressing")
	report("1", "Healthy")
	run.wantExit(0)

	run = h.apply(file("two")).wantOutput("has not seen generation 2")
	report("2", "Degraded")
	run.wantExit(1).wantOutput("Rollout default/canary failed", "Degraded: as reported")
}

func testReferencedObjectsAreAppliedFirst(h *harness) {
	h.apply(manifestsFile(manifestItem("sandboxed", "",
		`{apiVersion: v1, kind: Pod, metadata: {name: sandboxed}, spec: {runtimeClassName: gvisor, containers: `+
			`[{name: main, image: app}]}}`,
		`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}`,
	))).wantExit(0)
	require.Equal(h.t, "gvisor", h.getField("default", "pod/sandboxed", "{.spec.runtimeClassName}"))
}

func testAdoptionFromKubectl(h *harness) {
	// The server stores a quantity and a field selector in another form than they are written, as in Flux's install
	// manifest.
	controller := func(env, probe string) string {
		return strings.Replace(deployment("controller", "app", 1), `image: "app"`,
			`image: app, resources: {limits: {cpu: 1000m}}, livenessProbe: {`+probe+
				`}, env: [{name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}`+env+`]`, 1)
	}
	settings := func(name, data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}"
	}
	const level, byHTTP = ", {name: LEVEL, value: debug}", "httpGet: {port: 80}"
	other := func(probe string) string { return strings.ReplaceAll(controller("", probe), "controller", "other") }
	h.kubectl("apply", "-f",
		h.writeFile("theirs.yaml",
			yamlStream(controller(level, byHTTP), other(byHTTP), deployment("partial", "app", 1))))
	h.kubectlApply(settings("adopted", "kept: a, stale: b"))
	h.kubectl("label", "configmap/adopted", "team=blue")
	pods := h.kubectl("get", "replicasets", "-l", "app=controller", "-o", "name")

	const annotated = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: partial, annotations: {note: ours}}}"
	file := func(objects ...string) string {
		return manifestsFile(manifestItem("adopted", "", append(objects, other("tcpSocket: {port: 80}"), annotated)...))
	}
	adopted := file(controller(level, byHTTP), settings("adopted", "kept: a"))
	printed := h.apply(adopted).wantExit(0).wantOutput("managed by kubectl-client-side-apply -> managed by eksflow",
		"- ConfigMap default/adopted data.stale").output()
	require.NotContains(h.t, printed, "Deployment default/controller spec")
	require.Equal(h.t, pods, h.kubectl("get", "replicasets", "-l", "app=controller", "-o", "name"))
	require.JSONEq(h.t, `[{"kept":"a"},"blue"]`,
		h.getField("default", "configmap/adopted", `[{.data},"{.metadata.labels.team}"]`))
	require.Equal(h.t, "80", h.getField("default", "deployment/other", "{..httpGet.port}{.spec..tcpSocket.port}"))
	require.Equal(h.t, "ours app",
		h.getField("default", "deployment/partial", "{.metadata.annotations.note} {.spec..image}"))
	h.requireNoWrites(func() { h.apply(adopted).wantExit(0).wantOutput("Nothing to do") })

	// A field that kubectl merely writes again is still eksflow's to change and to drop. One that it changes is not.
	h.kubectlApply(settings("adopted", "kept: a"))
	changed := file(controller("", byHTTP), settings("adopted", "kept: c"))
	h.apply(changed).wantExit(0)
	require.Equal(h.t, "NAMESPACE", h.getField("default", "deployment/controller", "{.spec..env[*].name}"))
	h.kubectlApply(settings("adopted", "kept: d"), "--force-conflicts")
	h.apply(changed).wantExit(3).wantOutput("field-conflict", ".data.kept")
}
