package cleanup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestVolumesStoredOnNodesAreRecognised(t *testing.T) {
	t.Parallel()
	pinned := func(key string) string {
		return `nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: ` + key +
			`, operator: In, values: [a]}]}]}}, `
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
	t.Parallel()
	for _, c := range []struct{ hostPath, mount, want string }{
		{"path: /mnt/data", "", "/mnt/data"},
		{"path: /var/lib/postgresql, type: DirectoryOrCreate", "", "/var/lib/postgresql"},
		{"path: /mnt/data", "readOnly: true", ""},
		{"path: /var/log/app", "", ""},
		{"path: /var/lib/kubelet/plugins", "", ""},
		{"path: /", "", ""},
		{"path: /agent.sock, type: Socket", "", ""},
	} {
		pod := parse[corev1.PodSpec](t,
			`{volumes: [{name: v, hostPath: {`+c.hostPath+`}}], containers: [{volumeMounts: [{name: v, `+
				c.mount+`}]}]}`)
		require.Equal(t, c.want, strings.Join(writtenHostPaths(*pod), ","), c)
	}
}
