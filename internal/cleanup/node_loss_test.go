package cleanup

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

func TestDataLostWithNodes(t *testing.T) {
	t.Parallel()
	pod := func(name, node, metadata, spec string) string {
		return fmt.Sprintf(`{kind: Pod, metadata: {namespace: shop, name: %s, %s}, spec: {nodeName: %s, %s}}`, name,
			metadata, node, spec)
	}
	ownedBy := func(kind string) string { return "ownerReferences: [{kind: " + kind + ", name: a, controller: true}]" }
	writes := func(path string) string {
		return "volumes: [{name: v, hostPath: {path: " + path + "}}], containers: [{volumeMounts: [{name: v}]}]"
	}
	pinned := func(name, node string) string {
		return fmt.Sprintf(
			`{kind: PersistentVolume, metadata: {name: %[1]s},
			spec: {local: {path: /mnt}, claimRef: {namespace: shop, name: %[1]s},
			nodeAffinity: {required: {nodeSelectorTerms: [
			  {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s]}]}]}}}}`, name, node)
	}
	cluster := kubetest.New(t,
		`{kind: Node, metadata: {name: old, labels: {group: old, kubernetes.io/hostname: old}}}`,
		`{kind: Node, metadata: {name: new, labels: {group: new, kubernetes.io/hostname: new}}}`,
		pod("bare", "old", "", ""),
		pod("bare-elsewhere", "new", "", ""),
		pod("static", "old", "annotations: {kubernetes.io/config.mirror: a}", ""),
		pod("task", "old", "labels: {airflow_version: v2}", "restartPolicy: Never"),
		pod("db", "old", ownedBy("StatefulSet"), writes("/data/db")),
		pod("agent", "old", ownedBy("DaemonSet"), writes("/data/agent")),
		pod("job", "old", ownedBy("Job"), writes("/data/job")),
		pod("scratch", "old", ownedBy("ReplicaSet"), "volumes: [{name: tmp, ephemeral: {}}]"),
		pod("cache", "old", ownedBy("ReplicaSet"), "volumes: [{name: v, persistentVolumeClaim: {claimName: cache}}]"),
		`{kind: PersistentVolume, metadata: {name: cache}, spec: {hostPath: {path: /tmp/cache}, claimRef: `+
			`{namespace: shop, name: cache}}}`,
		pinned("unmounted", "old"), pinned("elsewhere", "new"), pinned("scratch-tmp", "old"),
		volume("ebs", "Delete", "Bound"))

	lost, err := DataLostWithNodes(t.Context(), newCleaner(t, cluster, guard.Approval{}).kube,
		labels.Set{"group": "old"})
	require.NoError(t, err)
	require.Equal(t,
		[]string{"Pod shop/bare", "hostPath /data/db", "PersistentVolume cache", "PersistentVolume unmounted"},
		deletionNames(lost))
}
