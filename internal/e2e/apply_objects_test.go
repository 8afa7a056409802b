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
	shared := withCluster(t, plain())
	for _, test := range []struct {
		name string
		run  func(*world)
	}{
		{"a cascade is followed to its end", cascadeIsFollowed},
		{
			"a Namespace stays while the file has things in it, and its other contents need waivers",
			namespaceIsProtected,
		},
		{"a Namespace that the same prune empties needs no waiver", emptiedNamespaceGoes},
		{"a Namespace that gains contents after the approval stays", lateContentsAreWithheld},
		{"objects that move between items are not deleted", movedObjectsStay},
		{"an approval does not cover what is added later", approvalCoversItsOwnDeletions},
		{"nothing is recreated until its replacement is proven", replacementIsProven},
		{"an update that deletes claims needs waivers", updatesThatDelete},
		{"a Job with a time to live fails if it fails, and otherwise runs once", collectedJobsRunOnce},
		{"a custom resource is judged by its phase, once it has a status", customResourcesAreAwaited},
		{"what a pod names is applied before it", namedObjectsGoFirst},
		{"adoption takes over from kubectl", adoptionTakesOver},
		{"a kind that cannot be listed is not taken for empty", unlistedKindsCount},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := shared.in(t)
			records := metav1.ListOptions{LabelSelector: "eksflow.io/inventory"}
			require.NoError(t,
				w.kube().CoreV1().ConfigMaps("kube-system").DeleteCollection(w.ctx, metav1.DeleteOptions{}, records))
			test.run(w)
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

// withMetadata adds fields to an object's own metadata.
func withMetadata(object, fields string) string {
	return strings.Replace(object, "metadata: {", "metadata: {"+fields+", ", 1)
}

func manifestItem(name, options string, objects ...string) string {
	return fmt.Sprintf("{name: %s, %sobjects: [%s]}", name, options, strings.Join(objects, ", "))
}

func manifestsFile(items ...string) string { return "manifests: [" + strings.Join(items, ", ") + "]\n" }

func waiving(objects ...string) (flags []string) {
	for _, object := range objects {
		flags = append(flags, "--waive", "data-loss:"+object)
	}
	return flags
}

func (w *world) uid(namespace, object string) string {
	return w.get(namespace, object, "{.metadata.uid}")
}

func namespaceIsProtected(w *world) {
	settings := configMap("team-settings", "1")
	release := "releases: [{name: web, namespace: team, chart: " + webChart() + ", dependsOn: [base]}]"
	w.apply(manifestsFile(manifestItem("base", "", namespaceNamed("team"), settings)) + release).exits(0)
	w.create(plainClaim("by-hand"), "-n", "team")
	without := manifestsFile(manifestItem("base", "", settings))
	all := append(waiving("Namespace team", "PersistentVolumeClaim team/by-hand"), "--prune")

	w.writesNothing(func() {
		w.apply(without+release, all...).exits(3).says("still-in-file", "Deployment team/web of web would go with it")
		w.apply(without, "--prune", "--dry-run").exits(3).says("it still holds PersistentVolumeClaim team/by-hand]",
			"data-loss:Namespace team", "data-loss:PersistentVolumeClaim team/by-hand")
	})
	w.apply(without, all...).exits(0).says("delete PersistentVolumeClaim team/by-hand, with Namespace team")
	require.Empty(w.t, w.uid("", "namespace/team"))
}

func emptiedNamespaceGoes(w *world) {
	// The Namespace's manifest is the first to be removed, but for what is in it.
	w.apply(manifestsFile(
		manifestItem("a-app", "namespace: brief, ", deployment("app", "app", 1)),
		manifestItem("z-space", "", namespaceNamed("brief"), withMetadata(configMap("own", "1"), "namespace: brief")),
	)).exits(0)
	owner := fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: app, uid: %s}]",
		w.uid("brief", "deployment/app"))
	w.create(withMetadata(configMap("owned", "1"), owner), "-n", "brief")

	printed := w.apply("", "--prune").exits(0).
		says("delete ConfigMap brief/owned, with Deployment brief/app", "delete Namespace brief").output()
	require.NotContains(w.t, printed, "[data")
	require.Empty(w.t, w.uid("", "namespace/brief"))
}

func lateContentsAreWithheld(w *world) {
	w.apply(manifestsFile(manifestItem("raced", "", namespaceNamed("raced"), configMap("raced", "1")))).exits(0)
	earlier := w.fault(scenario.Fault{Kind: scenario.KubeHold, Operation: "DELETE", Resource: "configmaps/raced"})
	run := w.apply("", "--prune")
	earlier.awaitHits(1)
	w.create(plainClaim("late"), "-n", "raced")
	earlier.remove()
	run.exits(1).says("withheld the delete of Namespace raced", "PersistentVolumeClaim raced/late")
	require.Equal(w.t, "Active", w.get("", "namespace/raced", "{.status.phase}"))
}

func movedObjectsStay(w *world) {
	moving, staying := plainClaim("moving"), configMap("staying", "1")
	release := func(objects ...string) string {
		return "releases: [{name: store, namespace: default, chart: " +
			w.chart("store", "templates/all.yaml", documents(objects...)) + "}]"
	}
	w.apply(release(moving)).exits(0)
	uid := w.uid("default", "pvc/moving")
	require.NotEmpty(w.t, uid)
	w.writesNothing(func() {
		w.apply(manifestsFile(manifestItem("one", "", moving, staying),
			manifestItem("two", "namespace: default, ", staying))+release(moving)).exits(3).
			says("object-owner", "PersistentVolumeClaim default/moving", "one, store",
				"ConfigMap default/staying", "one, two")
	})

	pruning := append(waiving("PersistentVolumeClaim default/moving"), "--prune")
	for _, file := range []func() string{
		func() string { return manifestsFile(manifestItem("one", "", moving, staying)) },
		func() string { return manifestsFile(manifestItem("one", "", staying), manifestItem("two", "", moving)) },
		func() string { return manifestsFile(manifestItem("renamed", "", staying)) + release(moving) },
		func() string { return manifestsFile(manifestItem("renamed", "", moving)) + release(staying) },
	} {
		require.NotContains(w.t, w.apply(file(), pruning...).exits(0).output(), "delete PersistentVolumeClaim")
		require.Equal(w.t, uid, w.get("default", "pvc/moving", "{.metadata.uid}{.metadata.deletionTimestamp}"))
	}

	// eksflow created it, through Helm, so it goes once no item has it.
	w.apply("", pruning...).exits(0).says("delete PersistentVolumeClaim default/moving [data")
	require.Empty(w.t, w.uid("default", "pvc/moving")+w.uid("default", "configmap/staying"))
}

func approvalCoversItsOwnDeletions(w *world) {
	objects := []string{configMap("first", "1")}
	w.apply(manifestsFile(manifestItem("growing", "", objects...))).exits(0)
	pruning := append(waiving("PersistentVolumeClaim default/late"), "--prune")
	hash := w.apply("", append(pruning, "--dry-run", "-o", "json")...).exits(0).report().PlanHash

	for i := range 55 {
		objects = append(objects, configMap(fmt.Sprint("filler-", i), "1"))
	}
	w.apply(manifestsFile(manifestItem("growing", "", append(objects, plainClaim("late"))...))).exits(0).
		says("PersistentVolumeClaim default/late: created")
	w.writesNothing(func() {
		w.eksflow(append([]string{"apply", "-f", w.spec(""), "--plan-hash", hash}, pruning...)...).exits(3).says(hash)
		w.apply(manifestsFile(manifestItem("growing", "", objects[0])), "--prune", "--dry-run").exits(3).
			says("delete PersistentVolumeClaim default/late [data", "delete ConfigMap default/filler-54")
	})
}

func replacementIsProven(w *world) {
	service := func(clusterIP, protocol string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: fixed},`+
			` spec: {type: NodePort, clusterIP: %s, ports: [{port: 80, nodePort: 30080, protocol: %s}]}}`,
			clusterIP, protocol)
	}
	file := func(objects ...string) string {
		return manifestsFile(manifestItem("fixed", "namespace: tight, recreate: true, ", objects...))
	}
	w.create(documents(namespaceNamed("tight"),
		`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one, namespace: tight}, spec: {hard: `+
			`{services: "1"}}}`))
	w.apply(file(plainClaim("disk"), service("10.100.0.80", "TCP"))).exits(0)
	uid := w.uid("tight", "pvc/disk")
	waiver := waiving("PersistentVolumeClaim tight/disk")
	w.create(`{apiVersion: v1, kind: Pod, metadata: {name: reader}, spec: {containers: [{name: main, image: app}],`+
		` volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]}}`, "-n", "tight")

	changed := file(claimWith("disk", "ReadWriteMany"), service("10.100.0.81", "TCP"))
	w.writesNothing(func() {
		w.apply(file(claimWith("disk", "ReadWriteonce"), service("10.100.0.81", "TCPP")), waiver...).exits(3).
			says(`Unsupported value: "ReadWriteonce"`, `Unsupported value: "TCPP"`)
		w.apply(changed, waiver...).exits(3).says("claim-in-use", "pod reader")
		w.kubectl("delete", "pod/reader", "-n", "tight", "--force")
		w.apply(changed).exits(3).says("data-loss:PersistentVolumeClaim tight/disk")
	})
	// The port and the quota that the old Service holds are no reason to refuse the new one.
	w.apply(changed, waiver...).exits(0).says("delete Service tight/fixed")
	require.NotEqual(w.t, uid, w.uid("tight", "pvc/disk"))
	require.Equal(w.t, "ReadWriteMany", w.get("tight", "pvc/disk", "{.spec.accessModes[0]}"))
	require.Equal(w.t, "10.100.0.81", w.get("tight", "service/fixed", "{.spec.clusterIP}"))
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

func updatesThatDelete(w *world) {
	file := func(replicas int, definition string) string {
		return manifestsFile(
			manifestItem("db", "wait: false, ", statefulSetWith("db", replicas, "whenScaled: Delete"), definition))
	}
	ledgers := crd("ledgers", "l")
	w.apply(file(3, ledgers)).exits(0)
	w.create(`{apiVersion: example.com/v1, kind: Kledgers, metadata: {name: books}}`)
	eventually(w.t, "the last claim", func() bool { return w.uid("default", "pvc/data-db-2") != "" })

	w.writesNothing(func() {
		printed := w.apply(file(2, strings.Replace(ledgers, "served: true", "served: false", 1))).exits(3).
			says("data-loss:PersistentVolumeClaim default/data-db-2", "data-loss:Kledgers default/books").output()
		require.NotContains(w.t, printed, "data-db-1")
		w.apply(file(3, strings.Replace(ledgers, "name: v1", "name: v2", 1))+
			"patches: [{name: shrink, target: {apiVersion: apps/v1, kind: StatefulSet, name: db}, apply: {spec: "+
			"{replicas: 1}}}]").
			exits(3).says("status.storedVersions", "data-loss:PersistentVolumeClaim default/data-db-1")
	})
	w.apply(file(2, ledgers), waiving("PersistentVolumeClaim default/data-db-2")...).exits(0)
	eventually(w.t, "the last claim to go", func() bool { return w.uid("default", "pvc/data-db-2") == "" })
	require.NotEmpty(w.t, w.uid("default", "pvc/data-db-1"))
}

func collectedJobsRunOnce(w *world) {
	file := func(item, image string) string {
		return manifestsFile(manifestItem(item, "",
			`{apiVersion: batch/v1, kind: Job, metadata: {name: seed}, spec: {ttlSecondsAfterFinished: 0,`+
				` backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: `+
				image+`}]}}}}`))
	}
	collected := func() { eventually(w.t, "the Job to go", func() bool { return w.uid("default", "job/seed") == "" }) }
	runs := func() int {
		return len(strings.Fields(w.kubectl("get", "events", "--field-selector",
			"involvedObject.name=seed,reason=SuccessfulCreate", "-o", "name")))
	}
	w.apply(file("seed", "failing")).exits(1).says("Job default/seed failed")
	collected()
	w.apply(file("seed", "one")).exits(0)
	collected()
	w.writesNothing(func() { w.apply(file("seed", "one")).exits(0).says("Nothing to do") })
	w.apply(file("renamed", "one"), "--prune").exits(0)
	require.Equal(w.t, 2, runs())
	w.apply(file("renamed", "two")).exits(0)
	require.Equal(w.t, 3, runs())
}

func customResourcesAreAwaited(w *world) {
	definition := strings.NewReplacer("example.com", "argoproj.io", "Krollouts", "Rollout", "storage: true",
		"storage: true, subresources: {status: {}}").
		Replace(crd("rollouts", "r"))
	file := func(image string) string {
		return manifestsFile(manifestItem("canary", "", definition,
			"{apiVersion: argoproj.io/v1, kind: Rollout, metadata: {name: canary}, spec: {image: "+image+"}}"))
	}
	report := func(generation, phase string) {
		w.kubectl("patch", "rollout/canary", "--subresource", "status", "--type", "merge", "-p",
			fmt.Sprintf(`{"status":{"observedGeneration":%q,"phase":%q,"message":"as reported"}}`, generation, phase))
	}
	run := w.apply(file("one")).says("no status yet")
	report("1", "Progressing")
	run.says("its phase is Progressing")
	report("1", "Healthy")
	run.exits(0)

	run = w.apply(file("two")).says("has not seen generation 2")
	report("2", "Degraded")
	run.exits(1).says("Rollout default/canary failed", "Degraded: as reported")
}

func namedObjectsGoFirst(w *world) {
	w.apply(manifestsFile(manifestItem("sandboxed", "",
		`{apiVersion: v1, kind: Pod, metadata: {name: sandboxed}, spec: {runtimeClassName: gvisor, containers: `+
			`[{name: main, image: app}]}}`,
		`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}`,
	))).exits(0)
	require.Equal(w.t, "gvisor", w.get("default", "pod/sandboxed", "{.spec.runtimeClassName}"))
}

func adoptionTakesOver(w *world) {
	// A quantity and a field selector are stored otherwise than they are written, as in Flux's install manifest.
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
	w.kubectl("apply", "-f",
		w.file("theirs.yaml", documents(controller(level, byHTTP), other(byHTTP), deployment("partial", "app", 1))))
	w.create(settings("adopted", "kept: a, stale: b"))
	w.kubectl("label", "configmap/adopted", "team=blue")
	pods := w.kubectl("get", "replicasets", "-l", "app=controller", "-o", "name")

	const annotated = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: partial, annotations: {note: ours}}}"
	file := func(objects ...string) string {
		return manifestsFile(manifestItem("adopted", "", append(objects, other("tcpSocket: {port: 80}"), annotated)...))
	}
	adopted := file(controller(level, byHTTP), settings("adopted", "kept: a"))
	printed := w.apply(adopted).exits(0).says("managed by kubectl-client-side-apply -> managed by eksflow",
		"- ConfigMap default/adopted data.stale").output()
	require.NotContains(w.t, printed, "Deployment default/controller spec")
	require.Equal(w.t, pods, w.kubectl("get", "replicasets", "-l", "app=controller", "-o", "name"))
	require.JSONEq(w.t, `[{"kept":"a"},"blue"]`,
		w.get("default", "configmap/adopted", `[{.data},"{.metadata.labels.team}"]`))
	require.Equal(w.t, "80", w.get("default", "deployment/other", "{..httpGet.port}{.spec..tcpSocket.port}"))
	require.Equal(w.t, "ours app",
		w.get("default", "deployment/partial", "{.metadata.annotations.note} {.spec..image}"))
	w.writesNothing(func() { w.apply(adopted).exits(0).says("Nothing to do") })

	// A field that kubectl merely writes again is still eksflow's to change and to drop. One that it changes is not.
	w.create(settings("adopted", "kept: a"))
	changed := file(controller("", byHTTP), settings("adopted", "kept: c"))
	w.apply(changed).exits(0)
	require.Equal(w.t, "NAMESPACE", w.get("default", "deployment/controller", "{.spec..env[*].name}"))
	w.create(settings("adopted", "kept: d"), "--force-conflicts")
	w.apply(changed).exits(3).says("field-conflict", ".data.kept")
}
