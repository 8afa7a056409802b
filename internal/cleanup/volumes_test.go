package cleanup

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// volume returns an EBS PersistentVolume NAME whose claim is shop/NAME-claim, unless it is Available.
func volume(name, policy, phase string) string {
	claim := fmt.Sprintf("claimRef: {namespace: shop, name: %[1]s-claim, uid: %[1]s-claim}", name)
	if phase == "Available" {
		claim = ""
	}
	return fmt.Sprintf(`{kind: PersistentVolume, metadata: {name: %[1]s}, status: {phase: %[3]s},
		spec: {persistentVolumeReclaimPolicy: %[2]s, csi: {driver: ebs.csi.aws.com, volumeHandle: vol-%[1]s}, %[4]s}}`,
		name, policy, phase, claim)
}

func claim(volume string) string {
	return fmt.Sprintf(`{kind: PersistentVolumeClaim, metadata: {namespace: shop, name: %[1]s-claim}, spec: `+
		`{volumeName: %[1]s}}`, volume)
}

func podMounting(name, node, volume string) string {
	return fmt.Sprintf(`{kind: Pod, metadata: {namespace: shop, name: %s},
		spec: {nodeName: %q, volumes: [{name: data, persistentVolumeClaim: {claimName: %s-claim}}]}}`,
		name, node, volume)
}

// ephemeralVolume is pod shop/job with its generic ephemeral volume.
var ephemeralVolume = []string{
	volume("job", "Delete", "Bound"),
	`{kind: Pod, metadata: {namespace: shop, name: job}, spec: {nodeName: node, volumes: [{name: claim, ` +
		`ephemeral: {}}]}}`,
	`{kind: PersistentVolumeClaim, spec: {volumeName: job},
	  metadata: {namespace: shop, name: job-claim,
	    ownerReferences: [{apiVersion: v1, kind: Pod, name: job, uid: job, controller: true}]}}`,
}

const localVolume = `{kind: PersistentVolume, metadata: {name: local}, status: {phase: Bound},
	spec: {persistentVolumeReclaimPolicy: Delete, local: {path: /mnt}, claimRef: {namespace: shop, name: local-claim}}}`

func named(names ...string) teardown.VolumeDeletion { return teardown.VolumeDeletion{Names: names} }

func reclaimPolicy(cluster *kubetest.Server, volume string) any {
	return cluster.Field("PersistentVolume "+volume, "spec", "persistentVolumeReclaimPolicy")
}

func TestOnlyApprovedVolumesAreDeleted(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t,
		volume("logs", "Delete", "Bound"), claim("logs"), podMounting("logger", "node", "logs"),
		podMounting("unscheduled", "", "logs"),
		volume("db", "Delete", "Bound"), claim("db"), podMounting("postgres", "node", "db"))
	cluster.Add(ephemeralVolume...)
	cleaner := newCleaner(t, cluster, approveAll(cluster))

	requireWaiting(t, cleaner.DeleteVolumes(t.Context(), named("logs")), "PersistentVolumeClaim shop/logs-claim")
	cluster.Patch("PersistentVolume logs", `status: {phase: Released}`)
	requireWaiting(t, cleaner.DeleteVolumes(t.Context(), named("logs")),
		"the CSI driver to delete PersistentVolume logs (vol-logs)")
	cluster.Remove("PersistentVolume logs")
	require.NoError(t, cleaner.DeleteVolumes(t.Context(), named("logs")))

	require.Equal(t, []string{"delete PersistentVolumeClaim shop/logs-claim", "delete Pod shop/logger"},
		cluster.Writes())
}

func TestApprovedVolumeIsKeptIfItIsRetainedOrOnANode(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, volume("db", "Retain", "Bound"), claim("db"), podMounting("postgres", "node", "db"),
		volume("spare", "Retain", "Available"), localVolume, claim("local"))
	everything := teardown.VolumeDeletion{Names: []string{"db", "local", "spare"}, Ephemeral: true}
	require.NoError(t, newCleaner(t, cluster, approveAll(cluster)).DeleteVolumes(t.Context(), everything))
	require.Empty(t, cluster.Writes())
}

func TestGuardWithholdsAClaimWhoseVolumeThePlanDoesNotName(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, claim("db"), podMounting("postgres", "node", "db"))
	withoutVolume := approveAll(cluster)
	cluster.Add(volume("db", "Delete", "Bound"))
	err := newCleaner(t, cluster, withoutVolume).DeleteVolumes(t.Context(), named("db"))
	requirePermanent(t, err, problem.Refused, "PersistentVolume db")
	require.Empty(t, cluster.Writes())
}

func TestNewClaimWithTheNameOfADeletedOneIsKept(t *testing.T) {
	t.Parallel()
	for _, phase := range []string{"Released", "Bound"} { // The volume's phase lags behind its claim's deletion.
		t.Run(phase, func(t *testing.T) {
			cluster := kubetest.New(t, volume("old", "Delete", phase), podMounting("postgres", "node", "old"),
				`{kind: PersistentVolumeClaim, metadata: {namespace: shop, name: old-claim, uid: new-claim}, spec: `+
					`{volumeName: new}}`)
			err := newCleaner(t, cluster, approveAll(cluster)).DeleteVolumes(t.Context(), named("old"))
			requireWaiting(t, err, "the CSI driver to delete PersistentVolume old")
			require.Empty(t, cluster.Writes())
		})
	}
}

func TestPersistentVolumeIsDeletedDirectlyOnlyIfItsDriverWillNotDoIt(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		phase      string
		stripAfter time.Duration
		deleted    bool
	}{
		{"Available", 0, true}, {"Failed", 0, true}, {"Released", 0, false}, {"Bound", 0, false},
		{"Released", time.Minute, true},
	} {
		cluster := kubetest.New(t, volume("db", "Delete", test.phase))
		cleaner := newCleaner(t, cluster, approveAll(cluster))
		cleaner.stripAfter = test.stripAfter
		requireWaiting(t, cleaner.DeleteVolumes(t.Context(), named("db")), "PersistentVolume db")
		require.Equal(t, test.deleted, cluster.Get("PersistentVolume db") == nil, test)
	}
}

func TestEphemeralVolumeIsAwaitedAfterItsPodIsDeleted(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, ephemeralVolume...)
	cleaner := newCleaner(t, cluster, guard.Approval{Rules: []api.DeleteRule{guard.MountingPods}})
	ephemeral := teardown.VolumeDeletion{Ephemeral: true}

	requireWaiting(t, cleaner.DeleteVolumes(t.Context(), ephemeral), "PersistentVolume job")
	cluster.Remove("PersistentVolumeClaim shop/job-claim")
	cluster.Patch("PersistentVolume job", `status: {phase: Released}`)
	requireWaiting(t, cleaner.DeleteVolumes(t.Context(), ephemeral), "PersistentVolume job")
	cluster.Remove("PersistentVolume job")
	require.NoError(t, cleaner.DeleteVolumes(t.Context(), ephemeral))
	require.Equal(t, []string{"delete Pod shop/job"}, cluster.Writes())
}

func TestNoVolumeLooksEphemeralBecauseClaimsCouldNotBeListed(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, volume("db", "Delete", "Bound"), claim("db"), podMounting("postgres", "node", "db"))
	cluster.Fail(http.MethodGet, "/api/v1/persistentvolumeclaims", errServer)
	err := newCleaner(t, cluster, approveAll(cluster)).
		DeleteVolumes(t.Context(), teardown.VolumeDeletion{Ephemeral: true})
	require.ErrorContains(t, err, "etcd is down")
	require.Empty(t, cluster.Writes())
}

func TestVolumesThatStayAreSetToRetainWithARestoreRecord(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, volume("db", "Delete", "Bound"), claim("db"), volume("archive", "Retain", "Released"),
		volume("logs", "Delete", "Bound"), claim("logs"), localVolume)
	original := cluster.Get("PersistentVolume db")
	cleaner := newCleaner(t, cluster, guard.Approval{})

	_, err := cleaner.RetainVolumes(t.Context(), named("logs"))
	requireWaiting(t, err, "Retain")
	kept, err := cleaner.RetainVolumes(t.Context(), named("logs"))
	require.NoError(t, err)

	require.Equal(t, []string{"vol-archive", "vol-db"}, teardown.EBSVolumeIDs(kept))
	require.Equal(t, []string{"patch PersistentVolume db"}, cluster.Writes())
	require.Equal(t, "Retain", reclaimPolicy(cluster, "db"))
	requireRestorable(t, cluster, "PersistentVolume db", original)
}

func TestRetainIsNotDoneUntilThePolicyIsReadBack(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, volume("db", "Delete", "Bound"), claim("db"))
	cleaner := newCleaner(t, cluster, guard.Approval{})
	cluster.Intercept(func(req *http.Request) *apierrors.StatusError {
		if req.Method == http.MethodPatch {
			cluster.Patch("PersistentVolume db", `metadata: {labels: {edited: meanwhile}}`)
		}
		return nil
	})
	for range 2 {
		_, err := cleaner.RetainVolumes(t.Context(), named())
		requireWaiting(t, err, "Retain")
	}
	require.Equal(t, "Delete", reclaimPolicy(cluster, "db"))

	cluster.Fail(http.MethodPatch, "/api/v1/persistentvolumes/db", errServer)
	_, err := cleaner.RetainVolumes(t.Context(), named())
	require.ErrorContains(t, err, "etcd is down")
}

func TestStorageBehindAVolumeIsIdentified(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]teardown.PersistentVolume{
		`awsElasticBlockStore: {volumeID: "aws://eu-west-1a/vol-1"}`:    {Kind: api.AWSVolume, ID: "vol-1"},
		`csi: {driver: ebs.csi.eks.amazonaws.com, volumeHandle: vol-2}`: {Kind: api.AWSVolume, ID: "vol-2"},
		`csi: {driver: efs.csi.aws.com, volumeHandle: "fs-0a::fsap-1"}`: {Kind: api.AWSEFSFileSystem, ID: "fs-0a"},
		`nfs: {server: fs-0b.efs.eu-west-1.amazonaws.com}`:              {Kind: api.AWSEFSFileSystem, ID: "fs-0b"},
		`csi: {driver: fsx.csi.aws.com, volumeHandle: fs-0c}`:           {Kind: api.AWSFSxFileSystem, ID: "fs-0c"},
		`csi: {driver: s3.csi.aws.com, volumeHandle: bucket}`: {
			Kind: api.AWSOtherStorage, ID: "bucket of s3.csi.aws.com",
		},
		`nfs: {server: files.example.com}`: {
			Kind: api.AWSOtherStorage, ID: "of PersistentVolume pv",
		},
	} {
		kind, id := storageOf(parse[corev1.PersistentVolume](t, "{metadata: {name: pv}, spec: {"+source+"}}"))
		require.Equal(t, want, teardown.PersistentVolume{Kind: kind, ID: id}, source)
	}
}

func TestClaimThatBoundToAnotherVolumeIsKeptWhenItsReservedVolumeIsDeleted(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, volume("db", "Retain", "Bound"), claim("db"), podMounting("postgres", "node", "db"),
		volume("reserved", "Delete", "Available"))
	cluster.Patch("PersistentVolume reserved", `spec: {claimRef: {namespace: shop, name: db-claim}}`)
	err := newCleaner(t, cluster, approveAll(cluster)).DeleteVolumes(t.Context(), named("reserved"))
	requireWaiting(t, err, "PersistentVolume reserved")
	require.Equal(t, []string{"delete PersistentVolume reserved"}, cluster.Writes())
}
