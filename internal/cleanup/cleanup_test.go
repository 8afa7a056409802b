package cleanup

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func parse[T any](t *testing.T, source string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.Unmarshal([]byte(source), value))
	return value
}

func TestVolumesStoredOnNodesAreRecognised(t *testing.T) {
	pinned := func(key string) string {
		return `nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: ` + key + `, operator: In, values: [a]}]}]}}, `
	}
	for source, onNodes := range map[string]bool{
		`local: {path: /mnt/disks/a}`: true,
		`hostPath: {path: /data}`:     true,
		pinned("kubernetes.io/hostname") + `csi: {driver: rancher.io/local-path}`:      true,
		pinned("topology.topolvm.io/node") + `csi: {driver: topolvm.io}`:               true,
		`csi: {driver: driver.longhorn.io}`:                                            true,
		pinned("topology.kubernetes.io/zone") + `csi: {driver: csi.trident.netapp.io}`: false,
		pinned("kubernetes.io/hostname") + `csi: {driver: ebs.csi.aws.com}`:            false,
		`nfs: {server: files.example.com, path: /}`:                                    false,
	} {
		volume := volumeOf(parse[corev1.PersistentVolume](t, "spec: {"+source+"}"))
		require.Equal(t, onNodes, volume.OnNodes != "", source)
	}
}

func TestOnlyAWritableNonSystemHostPathCountsAsData(t *testing.T) {
	for _, c := range []struct{ hostPath, mount, want string }{
		{"path: /mnt/data", "", "/mnt/data"},
		{"path: /var/lib/postgresql, type: DirectoryOrCreate", "", "/var/lib/postgresql"},
		{"path: /mnt/data", "readOnly: true", ""},
		{"path: /var/log/app", "", ""},
		{"path: /var/lib/kubelet/plugins", "", ""},
		{"path: /", "", ""},
		{"path: /agent.sock, type: Socket", "", ""},
	} {
		pod := parse[corev1.PodSpec](t, `{volumes: [{name: v, hostPath: {`+c.hostPath+`}}], containers: [{volumeMounts: [{name: v, `+c.mount+`}]}]}`)
		require.Equal(t, c.want, strings.Join(writtenHostPaths(*pod), ","), c)
	}
}

func TestExternalDNSSettingsComeFromArgumentsOrTheEnvironment(t *testing.T) {
	for source, want := range map[string]plan.DNSController{
		`{}`: {Policy: "sync", Interval: spec.Duration(time.Minute)},
		`{args: [--interval, 5m, --policy=upsert-only, --domain-filter=Shop.Example.]}`: {
			Policy: "upsert-only", Interval: spec.Duration(5 * time.Minute), Domains: []string{"shop.example"},
		},
		`{env: [{name: EXTERNAL_DNS_INTERVAL, value: 10s}, {name: EXTERNAL_DNS_POLICY, value: create-only}], args: [--policy=sync]}`: {
			Policy: "sync", Interval: spec.Duration(10 * time.Second),
		},
	} {
		require.Equal(t, want, parseExternalDNS([]corev1.Container{*parse[corev1.Container](t, source)}), source)
	}
}

func TestRestoreRecordUndoesRepeatedChanges(t *testing.T) {
	original := parse[kube.Object](t, `{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {syncPolicy: {automated: {prune: true}}},
  metadata: {name: a, resourceVersion: "1", labels: {a: b}, annotations: {c: d}, finalizers: [resources-finalizer.argocd.argoproj.io]}}`)
	patched := func(object *kube.Object, patch string) *kube.Object {
		merged, err := jsonpatch.MergePatch([]byte(jsonOf(object)), []byte(patch))
		require.NoError(t, err)
		return parse[kube.Object](t, string(merged))
	}
	suspended := func(object *kube.Object) *kube.Object {
		patch, err := addRestoreRecord(object, []byte(suspendApplication(object)))
		require.NoError(t, err)
		return patched(object, string(patch))
	}

	// Its parent turns sync back on, and it is suspended again.
	object := suspended(patched(suspended(original), `{"spec":{"syncPolicy":{"automated":{"prune":true}}}}`))
	require.Empty(t, suspendApplication(object))
	require.Equal(t, original, patched(object, object.GetAnnotations()[plan.RestoreMark]))
}
