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

// runReleaseCases runs cases one after another on one cluster, each with an empty inventory.
func (h *harness) runReleaseCases(cases ...releaseCase) {
	for _, c := range cases {
		h.t.Run(c.name, func(t *testing.T) {
			sub := h.forSubtest(t)
			t.Cleanup(func() {
				err := h.adminClient().CoreV1().ConfigMaps("kube-system").
					DeleteCollection(h.ctx, metav1.DeleteOptions{},
						metav1.ListOptions{LabelSelector: "eksflow.io/inventory"})
				require.NoError(t, err)
			})
			c.run(t, sub)
		})
	}
}

type releaseCase struct {
	name string
	run  func(*testing.T, *harness)
}

// releaseOf returns one entry of a file's releases, in the namespace default.
func releaseOf(name, chart, more string) string {
	return fmt.Sprintf("{name: %s, namespace: default, chart: %s, %s}", name, chart, more)
}

func releasesOf(members ...string) string { return "releases: [" + strings.Join(members, ", ") + "]\n" }

func withAnnotation(object, annotation string) string {
	return withMetadata(object, "annotations: {"+annotation+"}")
}

// listChart writes a chart that renders the objects in its values.
func (h *harness) listChart() string {
	return h.writeChart("listed", "templates/all.yaml", "{{ range .Values.objects }}\n---\n{{ toYaml . }}\n{{ end }}")
}

func (h *harness) releaseWith(name, more string, objects ...string) string {
	return releaseOf(name, h.listChart(), "values: {objects: ["+strings.Join(objects, ", ")+"]}, "+more)
}

func unboundClaim(name string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + name + `},` +
		` spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
}

func (h *harness) liveUID(object string) string {
	h.t.Helper()
	return h.getField("default", object, "{.metadata.uid}{.metadata.deletionTimestamp}")
}

func TestReleasesDeleteOnlyWhatThePlanNames(t *testing.T) {
	setupCluster(t, scenario.Cluster{Version: "1.34"}).runReleaseCases(
		releaseCase{"a value that drops a claim is blocked until it is waived", func(t *testing.T, h *harness) {
			keep := withAnnotation(configMap("stored-keep", "1"), "helm.sh/resource-policy: keep")
			h.apply(releasesOf(h.releaseWith("db", "", unboundClaim("db"), configMap("db", "1"),
				configMap("live-keep", "1"), keep))).
				wantExit(0).wantOutput("+ PersistentVolumeClaim default/db: created")
			h.kubectl("annotate", "configmap/live-keep", "helm.sh/resource-policy=keep")
			h.kubectl("annotate", "configmap/stored-keep", "helm.sh/resource-policy-")

			file := releasesOf(h.releaseWith("db", ""))
			h.requireNoWrites(func() {
				blocked := h.apply(file, "--dry-run").wantExit(3).
					wantOutput("data-loss:PersistentVolumeClaim default/db", "- delete ConfigMap default/db")
				require.NotRegexp(t, "delete .*-keep", blocked.output())
			})
			h.apply(file, "--waive", "data-loss:PersistentVolumeClaim default/db").wantExit(0)
			require.Empty(t, h.liveUID("pvc/db")+h.liveUID("configmap/db"))
			require.NotEmpty(t, h.liveUID("configmap/live-keep"))
			require.NotEmpty(t, h.liveUID("configmap/stored-keep"))
		}},

		releaseCase{"adopting blocks on dropped values, and then on the CRD that they rendered",
			func(t *testing.T, h *harness) {
				chart := h.writeChart("operator", "templates/all.yaml",
					"{{ if .Values.crds }}\n"+yamlStream(crd("tables", "t"))+"{{ end }}\n"+
						yamlStream(configMap("operator", "{{ .Chart.Version }}")))
				h.helm("install", "operator", chart, "--set", "crds=true").wantExit(0)
				h.kubectl("wait", "--for=condition=Established", "crd/tables.example.com")
				h.kubectlApply("{apiVersion: example.com/v1, kind: Ktables, metadata: {name: orders}}")
				h.writeFile("operator/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 2.0.0\n")

				h.requireNoWrites(func() {
					h.apply(releasesOf(releaseOf("operator", chart, ""))).wantExit(3).
						wantOutput("stored-values", "the file lacks: crds", "storedValues")
					h.apply(releasesOf(releaseOf("operator", chart, "storedValues: drop"))).wantExit(3).
						wantOutput("data-loss:CustomResourceDefinition tables.example.com", "Ktables default/orders")
				})
				h.apply(releasesOf(releaseOf("operator", chart, "storedValues: keep"))).wantExit(0)
				require.Equal(t, "2.0.0", h.getField("default", "configmap/operator", "{.data.key}"))
				require.NotEmpty(t, h.liveUID("ktables/orders"))
				require.Contains(t, h.helm("get", "values", "operator").wantExit(0).output(), "crds: true")
			}},

		releaseCase{"a claim moves between items in either order", func(t *testing.T, h *harness) {
			claim := unboundClaim("moved")
			labelled := strings.Replace(claim, "metadata: {", "metadata: {labels: {from: manifest}, ", 1)
			manifest := func(more string, object string) string {
				return "manifests: [{name: m, objects: [" + object + "], " + more + "}]\n"
			}
			other := configMap("other", "1")
			h.apply(releasesOf(h.releaseWith("a", "", claim))).wantExit(0)
			uid := h.liveUID("pvc/moved")
			for _, move := range []struct{ file, owner string }{
				{releasesOf(h.releaseWith("a", ""), h.releaseWith("b", "dependsOn: [a]", claim)), "b"},
				{releasesOf(h.releaseWith("a", "", claim), h.releaseWith("b", "dependsOn: [a]")), "a"},
				{releasesOf(h.releaseWith("a", "")) + manifest("dependsOn: [a]", labelled), "m manifest"},
				{releasesOf(h.releaseWith("a", "", claim)) + manifest("dependsOn: [a]", other), "a"},
				{releasesOf(h.releaseWith("renamed", "", claim)), "renamed"},
				{manifest("", labelled), "m manifest"},
			} {
				require.NotContains(t, h.apply(move.file, "--prune").wantExit(0).output(),
					"delete PersistentVolumeClaim")
				require.Equal(t, uid+" "+move.owner, strings.TrimSpace(h.getField("default", "pvc/moved",
					`{.metadata.uid}{.metadata.deletionTimestamp} `+
						`{.metadata.annotations.meta\.helm\.sh/release-name}`+
						`{.metadata.annotations.eksflow\.io/manifest} {.metadata.labels.from}`)))
			}
		}},

		releaseCase{"somebody else's object is a finding, unless its release gives it up",
			func(t *testing.T, h *harness) {
				h.kubectlApply(configMap("by-hand", "theirs"))
				h.helm("install", "theirs", h.listChart(),
					"-f", h.writeFile("values.yaml", "objects: ["+configMap("by-helm", "theirs")+"]")).wantExit(0)
				h.requireNoWrites(func() {
					h.apply(
						releasesOf(h.releaseWith("mine", "", configMap("by-hand", "1"), configMap("by-helm", "1")))).
						wantExit(3).
						wantOutput("kubectl annotate -n default configmap/by-hand", "release default/theirs")
				})
				h.apply(releasesOf(h.releaseWith("mine", "", configMap("by-helm", "mine")),
					h.releaseWith("theirs", "dependsOn: [mine]"))).wantExit(0)
				require.Equal(t, "mine", h.getField("default", "configmap/by-helm", "{.data.key}"))
			}},

		releaseCase{"a withheld delete stops the run, and the next plan names it", func(t *testing.T, h *harness) {
			chart := h.writeChart("fickle", "templates/all.yaml",
				`{{ if not (lookup "v1" "ConfigMap" "default" "switch") }}`+"\n"+
					yamlStream(configMap("fickle", "1"))+"{{ end }}")
			h.apply(releasesOf(releaseOf("fickle", chart, ""))).wantExit(0)
			file := "manifests: [{name: switch, objects: [" + configMap("switch", "1") + "]}]\n" +
				releasesOf(releaseOf("fickle", chart, "dependsOn: [switch], values: {a: b}"))
			h.apply(file).wantExit(1).wantOutput("withheld the delete of ConfigMap default/fickle")
			require.NotEmpty(t, h.liveUID("configmap/fickle"))
			require.Equal(t, []string{"deployed", "failed"}, h.revisions("default", "fickle"))

			h.apply(file).wantExit(0).wantOutput("- delete ConfigMap default/fickle")
			require.Empty(t, h.liveUID("configmap/fickle"))
			require.Equal(t, []string{"superseded", "deployed"}, h.revisions("default", "fickle"))
		}},

		releaseCase{"a hook that replaces a claim is blocked, and so is an uninstall", func(_ *testing.T, h *harness) {
			hook := withAnnotation(unboundClaim("hook"), "helm.sh/hook: 'pre-install,pre-upgrade'")
			h.apply(releasesOf(h.releaseWith("store", "", hook, unboundClaim("store")))).wantExit(0)
			h.requireNoWrites(func() {
				h.apply(releasesOf(h.releaseWith("store", "", hook, unboundClaim("store"), configMap("store", "1")))).
					wantExit(3).
					wantOutput("data-loss:PersistentVolumeClaim default/hook")
				h.apply("", "--prune").wantExit(3).wantOutput("data-loss:PersistentVolumeClaim default/store")
			})
		}},
	)
}

// setRevisionStatus changes the status in a stored Helm revision to what a killed client would have left.
func (h *harness) setRevisionStatus(name string, revision int, from, to string) {
	h.t.Helper()
	secrets := h.adminClient().CoreV1().Secrets("default")
	stored, err := secrets.Get(h.ctx, fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision), metav1.GetOptions{})
	require.NoError(h.t, err)
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored.Data["release"])))
	require.NoError(h.t, err)
	record, err := io.ReadAll(zip)
	require.NoError(h.t, err)
	require.Contains(h.t, string(record), `"status":"`+from+`"`)
	record = bytes.Replace(record, []byte(`"status":"`+from+`"`), []byte(`"status":"`+to+`"`), 1)
	stored.Data["release"] = base64.StdEncoding.AppendEncode(nil, record)
	stored.Labels["status"] = to
	_, err = secrets.Update(h.ctx, stored, metav1.UpdateOptions{})
	require.NoError(h.t, err)
}

func hookJob(name, events, image, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {helm.sh/hook: %q}},`+
		` spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: `+
		`%s}]}}, %s}}`, name, events, image, more)
}

// randomCertTemplate is a chart template that renders differently each time, and has a List.
const randomCertTemplate = `{{ $ca := genCA "webhook" 1 }}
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
	setupCluster(t, basicCluster()).runReleaseCases(
		releaseCase{"a corrected value reaches a custom resource after a failed install",
			func(t *testing.T, h *harness) {
				file := func(spec, image string) string {
					return releasesOf(h.releaseWith("sized", "", crd("sizes", "s"),
						hookJob("check", "post-install", image, "ttlSecondsAfterFinished: 0"),
						"{apiVersion: example.com/v1, kind: Ksizes, metadata: {name: one}, spec: "+spec+"}"))
				}
				h.apply(file("{size: 1, mistake: x}", "failing")).wantExit(1).
					wantOutput("Job default/check, a post-install hook of release default/sized, failed")
				h.apply(file("{size: 2}", "check")).wantExit(0)
				require.JSONEq(t, `{"size":2}`, h.getField("default", "ksizes/one", "{.spec}"))
			}},

		releaseCase{"manual drift is repaired, and a controller's fields are left", func(t *testing.T, h *harness) {
			file := releasesOf(releaseOf("web", webChart(),
				"values: {image: 'web:1', nodeSelector: {kubernetes.io/os: linux}}")) +
				"patches: [{name: anywhere, dependsOn: [web], target: {apiVersion: apps/v1, kind: Deployment, " +
				"name: web}," +
				" apply: {spec: {template: {spec: {nodeSelector: null}}}}}]"
			h.apply(file).wantExit(0)
			h.kubectl("patch", "deployment/web", "--subresource=scale",
				"--field-manager=kube-controller-manager", "-p", `{"spec":{"replicas":1}}`)
			h.requireNoWrites(func() { h.apply(file).wantExit(0).wantOutput("Nothing to do") })

			h.kubectl("set", "image", "deployment/web", "web=web:by-hand")
			h.kubectl("delete", "service/web")
			h.apply(file).wantExit(0).wantOutput("Repair release default/web", "containers[0].image",
				"Service default/web: created again")
			require.Equal(t, "web:1 1", h.getField("default", "deployment/web", "{..image} {.spec.replicas}"))
			require.NotEmpty(t, h.liveUID("service/web"))
			require.Equal(t, []string{"deployed"}, h.revisions("default", "web"))
		}},

		releaseCase{"a chart with a List and a random certificate keeps its hash, is applied once, and goes whole",
			func(t *testing.T, h *harness) {
				chart := h.writeChart("random", "templates/all.yaml", randomCertTemplate)
				h.apply(releasesOf(releaseOf("random", chart, "values: {data: {a: b}}"))).wantExit(0).
					wantOutput("will drop, spec.unknownField")
				file := releasesOf(releaseOf("random", chart, "values: {data: {a: c}}"))
				hash := h.apply(file, "--dry-run", "-o", "json").wantExit(0).decodeRun().Plan.Hash
				require.Equal(t, hash, h.apply(file, "-o", "json").wantExit(0).decodeRun().Plan.Hash)
				h.requireNoWrites(func() { h.apply(file).wantExit(0).wantOutput("Nothing to do") })
				h.apply("", "--prune").wantExit(0).wantOutput("- delete Secret default/random",
					"- delete ConfigMap default/random")
				require.Empty(t, h.liveUID("secret/random")+h.liveUID("configmap/random"))
			}},

		releaseCase{"what the Helm 3 and Helm 4 CLIs installed is adopted as it is, and then upgraded",
			func(t *testing.T, h *harness) {
				chart := h.writeChart("random", "templates/all.yaml", randomCertTemplate)
				helm4 := func(args ...string) {
					h.start(filepath.Join("..", "helm4", "bin", "helm"),
						append(args, "--kubeconfig", h.adminKubeconfig())...).
						wantExit(0)
				}
				h.helm("install", "three", chart, "--set", "data.a=b,data.old=x").wantExit(0)
				// Server-side apply refuses the unknown field.
				strict := h.writeChart("strict", "templates/all.yaml",
					strings.Replace(randomCertTemplate, ", unknownField: 1", "", 1))
				helm4("install", "four", strict, "--set", "data.a=b,data.old=x")
				file := func(data string) string {
					return releasesOf(releaseOf("three", chart, "values: {data: "+data+"}"),
						releaseOf("four", strict, "values: {data: "+data+"}"))
				}
				before := len(h.kubeWrites())
				h.apply(file("{a: b, old: x}")).wantExit(0).wantOutput("Adopt release default/three",
					"Adopt release default/four")
				for _, write := range h.kubeWrites()[before:] {
					require.Contains(t, write, "/kube-system/configmaps/eksflow.release.")
				}

				h.apply(file("{a: c}")).wantExit(0)
				for _, name := range []string{"three", "four"} {
					require.JSONEq(t, `{"a":"c"}`, h.getField("default", "configmap/"+name, "{.data}"))
				}
				helm4("upgrade", "four", strict, "--set", "data.a=d")
				require.JSONEq(t, `{"a":"d"}`, h.getField("default", "configmap/four", "{.data}"))
				h.helm("rollback", "three").wantExit(0)
				require.JSONEq(t, `{"a":"b","old":"x"}`, h.getField("default", "configmap/three", "{.data}"))
			}},

		releaseCase{"retries while a webhook is down cost no history", func(t *testing.T, h *harness) {
			var up atomic.Bool
			file := func(value string) string {
				return releasesOf(h.releaseWith("guarded", "", configMap("guarded", value)))
			}
			h.apply(file("1")).wantExit(0)
			h.kubectlApply(startWebhook(t, &up, "UPDATE", "configmaps"))
			defer h.kubectl("delete", "validatingwebhookconfiguration/policy")
			eventually(t, "the webhook to be called", func() bool {
				_, err := h.adminClient().CoreV1().ConfigMaps("default").Patch(h.ctx, "guarded",
					"application/merge-patch+json", []byte(`{}`),
					metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
				return err != nil
			})
			h.apply(file("2"), "--timeout", "item=2s").wantExit(1).wantOutput("failed calling webhook")
			run := h.apply(file("2")).wantOutput("an admission webhook to answer")
			up.Store(true)
			run.wantExit(0)
			require.Equal(t, []string{"superseded", "deployed"}, h.revisions("default", "guarded"))
		}},

		releaseCase{"a release with no deployed revision is upgraded", func(t *testing.T, h *harness) {
			chart := h.writeChart("mode", "templates/all.yaml",
				yamlStream(configMap("mode", "{{ .Release.IsUpgrade }} {{ .Values.a }}"),
					`{apiVersion: v1, kind: ConfigMap, metadata: {name: first-time, annotations: {helm.sh/hook: `+
						`pre-install}}}`))
			h.apply(releasesOf(releaseOf("mode", chart, "values: {a: one}"))).wantExit(0)
			h.apply(releasesOf(releaseOf("mode", chart, "values: {a: two}"))).wantExit(0)
			installed := h.liveUID("configmap/first-time")
			h.setRevisionStatus("mode", 2, "deployed", "pending-upgrade")
			h.apply(releasesOf(releaseOf("mode", chart, "values: {a: three}"))).wantExit(0).
				wantOutput("Upgrade release default/mode")
			require.Equal(t, "true three", h.getField("default", "configmap/mode", "{.data.key}"))
			require.Equal(t, installed, h.liveUID("configmap/first-time"))
			require.Equal(t, []string{"superseded", "failed", "deployed"}, h.revisions("default", "mode"))
		}},

		releaseCase{"a hook that is running when the worker dies is awaited, and runs once",
			func(t *testing.T, h *harness) {
				account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: migrate, annotations: ` +
					`{helm.sh/hook: ` +
					`pre-install,` +
					` helm.sh/hook-weight: "-2", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}}}`
				before := len(h.kubeWrites())
				run := h.apply(releasesOf(h.releaseWith("migrated", "", account, configMap("migrated", "1"),
					hookJob("backup", "pre-install", "backup", "ttlSecondsAfterFinished: 0"),
					hookJob("migrate", "pre-install", "migrate", "suspend: true"))))
				run.wantOutput(
					"Job default/migrate, a pre-install hook of release default/migrated, to finish (it has no pod")
				h.worker.stop(syscall.SIGKILL)
				read := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "GET", Resource: "/jobs/migrate"})
				h.startWorker()
				read.waitForHits(1)
				read.remove()
				h.kubectl("patch", "job/migrate", "-p", `{"spec":{"suspend":false}}`)
				run.wantExit(0)

				writes := slices.DeleteFunc(h.kubeWrites()[before:], func(write string) bool {
					return strings.HasPrefix(write, "PATCH") ||
						!strings.Contains(write, "/jobs") && !strings.Contains(write, "/serviceaccounts")
				})
				const accounts, jobs = " /api/v1/namespaces/default/serviceaccounts",
					" /apis/batch/v1/namespaces/default/jobs"
				require.Equal(t,
					[]string{"POST" + accounts, "POST" + jobs, "POST" + jobs, "DELETE" + accounts + "/migrate"}, writes)
				require.Equal(t, []string{"deployed"}, h.revisions("default", "migrated"))
				eventually(t, "the first Job's time to live to end", func() bool {
					return h.liveUID("job/backup") == ""
				})
			}},
	)
}

func TestChartThatCannotWorkIsCaughtBeforeTheControlPlaneMoves(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.31"})
	old := h.writeChart("old", "Chart.yaml", "apiVersion: v2\nname: old\nversion: 1.0.0\nkubeVersion: <1.32.0-0\n")
	const flowSchema = "{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: a}," +
		" spec: {priorityLevelConfiguration: {name: exempt}}}"
	invalid := fmt.Sprintf("{name: invalid, namespace: absent, chart: %s, values: {objects: [%s]}}",
		h.listChart(), strings.Replace(unboundClaim("a"), "ReadWriteOnce", "ReadWriteonce", 1))
	h.requireNoWrites(func() {
		h.apply("version: 1.32\n"+releasesOf(invalid, releaseOf("old", old, ""),
			h.releaseWith("widget", "", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}"),
			h.releaseWith("beta", "", flowSchema)), "--dry-run").
			wantExit(3).wantOutput("BLOCKER chart: release default/old", "needs <1.32.0-0",
			"BLOCKER unknown-kind: Widget default/a",
			"1.32 does not serve FlowSchema", "BLOCKER server-dry-run: PersistentVolumeClaim absent/a")
	})
}
