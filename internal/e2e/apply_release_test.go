package e2e_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// releaseCases runs cases one after another on one cluster, each with an empty inventory.
func (w *world) releaseCases(cases ...releaseCase) {
	for _, c := range cases {
		w.t.Run(c.name, func(t *testing.T) {
			sub := w.in(t)
			t.Cleanup(func() {
				err := w.kube().CoreV1().ConfigMaps("kube-system").DeleteCollection(w.ctx, metav1.DeleteOptions{},
					metav1.ListOptions{LabelSelector: "eksflow.io/inventory"})
				require.NoError(t, err)
			})
			c.run(t, sub)
		})
	}
}

type releaseCase struct {
	name string
	run  func(*testing.T, *world)
}

// releaseOf is one member of a file's releases, in the namespace default.
func releaseOf(name, chart, more string) string {
	return fmt.Sprintf("{name: %s, namespace: default, chart: %s, %s}", name, chart, more)
}

func releasesOf(members ...string) string { return "releases: [" + strings.Join(members, ", ") + "]\n" }

func annotated(object, annotation string) string {
	return strings.Replace(object, "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
}

// listChart renders the objects that its values list.
func (w *world) listChart() string {
	return w.chart("listed", "templates/all.yaml", "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}")
}

func (w *world) releaseWith(name, more string, objects ...string) string {
	return releaseOf(name, w.listChart(), "values: {objects: ["+strings.Join(objects, ", ")+"]}, "+more)
}

func unboundClaim(name string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + name + `},` +
		` spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
}

func (w *world) uidOf(object string) string {
	w.t.Helper()
	return w.get("default", object, "{.metadata.uid}{.metadata.deletionTimestamp}")
}

func TestReleasesDeleteOnlyWhatThePlanNames(t *testing.T) {
	withCluster(t, scenario.Cluster{Version: "1.34"}).releaseCases(
		releaseCase{"a value that drops a claim is blocked until it is waived", func(t *testing.T, w *world) {
			keep := annotated(configMap("stored-keep", "1"), "helm.sh/resource-policy: keep")
			w.apply(releasesOf(w.releaseWith("db", "", unboundClaim("db"), configMap("db", "1"),
				configMap("live-keep", "1"), keep))).
				exits(0).says("+ PersistentVolumeClaim default/db: created")
			w.kubectl("annotate", "configmap/live-keep", "helm.sh/resource-policy=keep")
			w.kubectl("annotate", "configmap/stored-keep", "helm.sh/resource-policy-")

			file := releasesOf(w.releaseWith("db", ""))
			w.writesNothing(func() {
				blocked := w.apply(file, "--dry-run").exits(3).
					says("data-loss:PersistentVolumeClaim default/db", "- delete ConfigMap default/db")
				require.NotRegexp(t, "delete .*-keep", blocked.output())
			})
			w.apply(file, "--waive", "data-loss:PersistentVolumeClaim default/db").exits(0)
			require.Empty(t, w.uidOf("pvc/db")+w.uidOf("configmap/db"))
			require.NotEmpty(t, w.uidOf("configmap/live-keep"))
			require.NotEmpty(t, w.uidOf("configmap/stored-keep"))
		}},

		releaseCase{"adopting blocks on dropped values, and then on the CRD that they rendered",
			func(t *testing.T, w *world) {
				chart := w.chart("operator", "templates/all.yaml",
					"{{ if .Values.crds }}\n"+documents(crd("tables", "t"))+"{{ end }}\n"+
						documents(configMap("operator", "{{ .Chart.Version }}")))
				w.helm("install", "operator", chart, "--set", "crds=true").exits(0)
				w.kubectl("wait", "--for=condition=Established", "crd/tables.example.com")
				w.create("{apiVersion: example.com/v1, kind: Ktables, metadata: {name: orders}}")
				w.file("operator/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 2.0.0\n")

				w.writesNothing(func() {
					w.apply(releasesOf(releaseOf("operator", chart, ""))).exits(3).
						says("stored-values", "the file lacks: crds", "storedValues")
					w.apply(releasesOf(releaseOf("operator", chart, "storedValues: drop"))).exits(3).
						says("data-loss:CustomResourceDefinition tables.example.com", "Ktables default/orders")
				})
				w.apply(releasesOf(releaseOf("operator", chart, "storedValues: keep"))).exits(0)
				require.Equal(t, "2.0.0", w.get("default", "configmap/operator", "{.data.key}"))
				require.NotEmpty(t, w.uidOf("ktables/orders"))
				require.Contains(t, w.helm("get", "values", "operator").exits(0).output(), "crds: true")
			}},

		releaseCase{"a claim moves between items in either order", func(t *testing.T, w *world) {
			claim := unboundClaim("moved")
			labelled := strings.Replace(claim, "metadata: {", "metadata: {labels: {from: manifest}, ", 1)
			manifest := func(more string, object string) string {
				return "manifests: [{name: m, objects: [" + object + "], " + more + "}]\n"
			}
			other := configMap("other", "1")
			w.apply(releasesOf(w.releaseWith("a", "", claim))).exits(0)
			uid := w.uidOf("pvc/moved")
			for _, move := range []struct{ file, owner string }{
				{releasesOf(w.releaseWith("a", ""), w.releaseWith("b", "dependsOn: [a]", claim)), "b"},
				{releasesOf(w.releaseWith("a", "", claim), w.releaseWith("b", "dependsOn: [a]")), "a"},
				{releasesOf(w.releaseWith("a", "")) + manifest("dependsOn: [a]", labelled), "m manifest"},
				{releasesOf(w.releaseWith("a", "", claim)) + manifest("dependsOn: [a]", other), "a"},
				{releasesOf(w.releaseWith("renamed", "", claim)), "renamed"},
				{manifest("", labelled), "m manifest"},
			} {
				require.NotContains(t, w.apply(move.file, "--prune").exits(0).output(), "delete PersistentVolumeClaim")
				require.Equal(t, uid+" "+move.owner, strings.TrimSpace(w.get("default", "pvc/moved",
					`{.metadata.uid}{.metadata.deletionTimestamp} `+
						`{.metadata.annotations.meta\.helm\.sh/release-name}`+
						`{.metadata.annotations.eksflow\.io/manifest} {.metadata.labels.from}`)))
			}
		}},

		releaseCase{"somebody else's object is a finding, unless its release gives it up",
			func(t *testing.T, w *world) {
				w.create(configMap("by-hand", "theirs"))
				w.helm("install", "theirs", w.listChart(),
					"-f", w.file("values.yaml", "objects: ["+configMap("by-helm", "theirs")+"]")).exits(0)
				w.writesNothing(func() {
					w.apply(
						releasesOf(w.releaseWith("mine", "", configMap("by-hand", "1"), configMap("by-helm", "1")))).
						exits(3).
						says("kubectl annotate -n default configmap/by-hand", "release default/theirs")
				})
				w.apply(releasesOf(w.releaseWith("mine", "", configMap("by-helm", "mine")),
					w.releaseWith("theirs", "dependsOn: [mine]"))).exits(0)
				require.Equal(t, "mine", w.get("default", "configmap/by-helm", "{.data.key}"))
			}},

		releaseCase{"a withheld delete stops the run, and the next plan names it", func(t *testing.T, w *world) {
			chart := w.chart("fickle", "templates/all.yaml",
				`{{ if not (lookup "v1" "ConfigMap" "default" "switch") }}`+"\n"+
					documents(configMap("fickle", "1"))+"{{ end }}")
			w.apply(releasesOf(releaseOf("fickle", chart, ""))).exits(0)
			file := "manifests: [{name: switch, objects: [" + configMap("switch", "1") + "]}]\n" +
				releasesOf(releaseOf("fickle", chart, "dependsOn: [switch], values: {a: b}"))
			w.apply(file).exits(1).says("withheld the delete of ConfigMap default/fickle")
			require.NotEmpty(t, w.uidOf("configmap/fickle"))
			require.Equal(t, []string{"deployed", "failed"}, w.revisions("default", "fickle"))

			w.apply(file).exits(0).says("- delete ConfigMap default/fickle")
			require.Empty(t, w.uidOf("configmap/fickle"))
			require.Equal(t, []string{"superseded", "deployed"}, w.revisions("default", "fickle"))
		}},

		releaseCase{"a hook that replaces a claim is blocked, and so is an uninstall", func(_ *testing.T, w *world) {
			hook := annotated(unboundClaim("hook"), "helm.sh/hook: 'pre-install,pre-upgrade'")
			w.apply(releasesOf(w.releaseWith("store", "", hook, unboundClaim("store")))).exits(0)
			w.writesNothing(func() {
				w.apply(releasesOf(w.releaseWith("store", "", hook, unboundClaim("store"), configMap("store", "1")))).
					exits(3).
					says("data-loss:PersistentVolumeClaim default/hook")
				w.apply("", "--prune").exits(3).says("data-loss:PersistentVolumeClaim default/store")
			})
		}},
	)
}

// restate changes the status in a revision's record, to what a killed client would have left.
func (w *world) restate(name string, revision int, from, to string) {
	w.t.Helper()
	secrets := w.kube().CoreV1().Secrets("default")
	stored, err := secrets.Get(w.ctx, fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision), metav1.GetOptions{})
	require.NoError(w.t, err)
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored.Data["release"])))
	require.NoError(w.t, err)
	record, err := io.ReadAll(zip)
	require.NoError(w.t, err)
	require.Contains(w.t, string(record), `"status":"`+from+`"`)
	record = bytes.Replace(record, []byte(`"status":"`+from+`"`), []byte(`"status":"`+to+`"`), 1)
	stored.Data["release"] = base64.StdEncoding.AppendEncode(nil, record)
	stored.Labels["status"] = to
	_, err = secrets.Update(w.ctx, stored, metav1.UpdateOptions{})
	require.NoError(w.t, err)
}

func hookJob(name, events, image, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {helm.sh/hook: %q}},`+
		` spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: `+
		`%s}]}}, %s}}`, name, events, image, more)
}

// certificates is a chart that renders differently each time, and has a List.
const certificates = `{{ $ca := genCA "webhook" 1 }}
apiVersion: v1
kind: List
metadata: {name: things}
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}}, stringData: {ca.crt: {{ quote $ca.Cert }}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {{ toJson .Values.data }}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: {{ .Release.Name }}, annotations: null}
spec: {hard: {cpu: 0.5}, scopes: [Terminating], unknownField: 1}
`

func TestReleasesMatchTheirFile(t *testing.T) {
	withCluster(t, plain()).releaseCases(
		releaseCase{"a corrected value reaches a custom resource after a failed install", func(t *testing.T, w *world) {
			file := func(spec, image string) string {
				return releasesOf(w.releaseWith("sized", "", crd("sizes", "s"),
					hookJob("check", "post-install", image, "ttlSecondsAfterFinished: 0"),
					"{apiVersion: example.com/v1, kind: Ksizes, metadata: {name: one}, spec: "+spec+"}"))
			}
			w.apply(file("{size: 1, mistake: x}", "failing")).exits(1).
				says("Job default/check, a post-install hook of release default/sized, failed")
			w.apply(file("{size: 2}", "check")).exits(0)
			require.JSONEq(t, `{"size":2}`, w.get("default", "ksizes/one", "{.spec}"))
		}},

		releaseCase{"drift by hand is mended, and a controller's fields are left", func(t *testing.T, w *world) {
			file := releasesOf(releaseOf("web", webChart(),
				"values: {image: 'web:1', nodeSelector: {kubernetes.io/os: linux}}")) +
				"patches: [{name: anywhere, dependsOn: [web], target: {apiVersion: apps/v1, kind: Deployment, " +
				"name: web}," +
				" apply: {spec: {template: {spec: {nodeSelector: null}}}}}]"
			w.apply(file).exits(0)
			w.kubectl("patch", "deployment/web", "--subresource=scale",
				"--field-manager=kube-controller-manager", "-p", `{"spec":{"replicas":1}}`)
			w.writesNothing(func() { w.apply(file).exits(0).says("Nothing to do") })

			w.kubectl("set", "image", "deployment/web", "web=web:by-hand")
			w.kubectl("delete", "service/web")
			w.apply(file).exits(0).says("Repair release default/web", "containers[0].image",
				"Service default/web: created again")
			require.Equal(t, "web:1 1", w.get("default", "deployment/web", "{..image} {.spec.replicas}"))
			require.NotEmpty(t, w.uidOf("service/web"))
			require.Equal(t, []string{"deployed"}, w.revisions("default", "web"))
		}},

		releaseCase{"a chart with a List and a random certificate keeps its hash, is applied once, and goes whole",
			func(t *testing.T, w *world) {
				chart := w.chart("random", "templates/all.yaml", certificates)
				w.apply(releasesOf(releaseOf("random", chart, "values: {data: {a: b}}"))).exits(0).
					says("will drop, spec.unknownField")
				file := releasesOf(releaseOf("random", chart, "values: {data: {a: c}}"))
				hash := w.apply(file, "--dry-run", "-o", "json").exits(0).report().Plan.Hash
				require.Equal(t, hash, w.apply(file, "-o", "json").exits(0).report().Plan.Hash)
				w.writesNothing(func() { w.apply(file).exits(0).says("Nothing to do") })
				w.apply("", "--prune").exits(0).says("- delete Secret default/random",
					"- delete ConfigMap default/random")
				require.Empty(t, w.uidOf("secret/random")+w.uidOf("configmap/random"))
			}},

		releaseCase{"what the Helm 3 and Helm 4 CLIs installed is adopted as it is, and then upgraded",
			func(t *testing.T, w *world) {
				chart := w.chart("random", "templates/all.yaml", certificates)
				helm4 := func(args ...string) {
					w.start(filepath.Join("..", "helm4", "bin", "helm"), append(args, "--kubeconfig", w.backDoor())...).
						exits(0)
				}
				w.helm("install", "three", chart, "--set", "data.a=b,data.old=x").exits(0)
				// Server-side apply refuses the unknown field.
				strict := w.chart("strict", "templates/all.yaml",
					strings.Replace(certificates, ", unknownField: 1", "", 1))
				helm4("install", "four", strict, "--set", "data.a=b,data.old=x")
				file := func(data string) string {
					return releasesOf(releaseOf("three", chart, "values: {data: "+data+"}"),
						releaseOf("four", strict, "values: {data: "+data+"}"))
				}
				before := len(w.kubeWrites())
				w.apply(file("{a: b, old: x}")).exits(0).says("Adopt release default/three",
					"Adopt release default/four")
				for _, write := range w.kubeWrites()[before:] {
					require.Contains(t, write, "/kube-system/configmaps/eksflow.release.")
				}

				w.apply(file("{a: c}")).exits(0)
				for _, name := range []string{"three", "four"} {
					require.JSONEq(t, `{"a":"c"}`, w.get("default", "configmap/"+name, "{.data}"))
				}
				helm4("upgrade", "four", strict, "--set", "data.a=d")
				require.JSONEq(t, `{"a":"d"}`, w.get("default", "configmap/four", "{.data}"))
				w.helm("rollback", "three").exits(0)
				require.JSONEq(t, `{"a":"b","old":"x"}`, w.get("default", "configmap/three", "{.data}"))
			}},

		releaseCase{"retries while a webhook is down cost no history", func(t *testing.T, w *world) {
			var up atomic.Bool
			file := func(value string) string {
				return releasesOf(w.releaseWith("guarded", "", configMap("guarded", value)))
			}
			w.apply(file("1")).exits(0)
			w.create(webhook(t, &up, "UPDATE", "configmaps"))
			defer w.kubectl("delete", "validatingwebhookconfiguration/policy")
			eventually(t, "the webhook to be called", func() bool {
				_, err := w.kube().CoreV1().ConfigMaps("default").Patch(w.ctx, "guarded",
					"application/merge-patch+json", []byte(`{}`),
					metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
				return err != nil
			})
			w.apply(file("2"), "--timeout", "item=2s").exits(1).says("failed calling webhook")
			run := w.apply(file("2")).says("an admission webhook to answer")
			up.Store(true)
			run.exits(0)
			require.Equal(t, []string{"superseded", "deployed"}, w.revisions("default", "guarded"))
		}},

		releaseCase{"a release with no deployed revision is upgraded", func(t *testing.T, w *world) {
			chart := w.chart("mode", "templates/all.yaml",
				documents(configMap("mode", "{{ .Release.IsUpgrade }} {{ .Values.a }}"),
					`{apiVersion: v1, kind: ConfigMap, metadata: {name: first-time, annotations: {helm.sh/hook: `+
						`pre-install}}}`))
			w.apply(releasesOf(releaseOf("mode", chart, "values: {a: one}"))).exits(0)
			w.apply(releasesOf(releaseOf("mode", chart, "values: {a: two}"))).exits(0)
			installed := w.uidOf("configmap/first-time")
			w.restate("mode", 2, "deployed", "pending-upgrade")
			w.apply(releasesOf(releaseOf("mode", chart, "values: {a: three}"))).exits(0).
				says("Upgrade release default/mode")
			require.Equal(t, "true three", w.get("default", "configmap/mode", "{.data.key}"))
			require.Equal(t, installed, w.uidOf("configmap/first-time"))
			require.Equal(t, []string{"superseded", "failed", "deployed"}, w.revisions("default", "mode"))
		}},

		releaseCase{"a hook that is running when the worker dies is awaited, and runs once",
			func(t *testing.T, w *world) {
				account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: migrate, annotations: ` +
					`{helm.sh/hook: ` +
					`pre-install,` +
					` helm.sh/hook-weight: "-2", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}}}`
				before := len(w.kubeWrites())
				run := w.apply(releasesOf(w.releaseWith("migrated", "", account, configMap("migrated", "1"),
					hookJob("backup", "pre-install", "backup", "ttlSecondsAfterFinished: 0"),
					hookJob("migrate", "pre-install", "migrate", "suspend: true"))))
				run.says(
					"Job default/migrate, a pre-install hook of release default/migrated, to finish (it has no pod")
				w.worker.stop(syscall.SIGKILL)
				read := w.fault(scenario.Fault{Kind: scenario.KubeHold, Operation: "GET", Resource: "/jobs/migrate"})
				w.startWorker()
				read.awaitHits(1)
				read.remove()
				w.kubectl("patch", "job/migrate", "-p", `{"spec":{"suspend":false}}`)
				run.exits(0)

				writes := slices.DeleteFunc(w.kubeWrites()[before:], func(write string) bool {
					return strings.HasPrefix(write, "PATCH") ||
						!strings.Contains(write, "/jobs") && !strings.Contains(write, "/serviceaccounts")
				})
				const accounts, jobs = " /api/v1/namespaces/default/serviceaccounts",
					" /apis/batch/v1/namespaces/default/jobs"
				require.Equal(t,
					[]string{"POST" + accounts, "POST" + jobs, "POST" + jobs, "DELETE" + accounts + "/migrate"}, writes)
				require.Equal(t, []string{"deployed"}, w.revisions("default", "migrated"))
				eventually(t, "the first Job's time to live to end", func() bool { return w.uidOf("job/backup") == "" })
			}},
	)
}

func TestChartThatCannotWorkIsCaughtBeforeTheControlPlaneMoves(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.31"})
	old := w.chart("old", "Chart.yaml", "apiVersion: v2\nname: old\nversion: 1.0.0\nkubeVersion: <1.32.0-0\n")
	const flowSchema = "{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: a}," +
		" spec: {priorityLevelConfiguration: {name: exempt}}}"
	invalid := fmt.Sprintf("{name: invalid, namespace: absent, chart: %s, values: {objects: [%s]}}",
		w.listChart(), strings.Replace(unboundClaim("a"), "ReadWriteOnce", "ReadWriteonce", 1))
	w.writesNothing(func() {
		w.apply("version: 1.32\n"+releasesOf(invalid, releaseOf("old", old, ""),
			w.releaseWith("widget", "", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}"),
			w.releaseWith("beta", "", flowSchema)), "--dry-run").
			exits(3).says("BLOCKER chart: release default/old", "needs <1.32.0-0",
			"BLOCKER unknown-kind: Widget default/a",
			"1.32 does not serve FlowSchema", "BLOCKER server-dry-run: PersistentVolumeClaim absent/a")
	})
}
