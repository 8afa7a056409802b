package cleanup

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

var snapshotContentKind = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotContent"}

// listVolumes lists the PersistentVolumes.
func (c *Cleaner) listVolumes(ctx context.Context) (volumes []teardown.PersistentVolume, err error) {
	core := c.kube.Typed().CoreV1()
	var listed []*corev1.PersistentVolume
	err = kube.Each(ctx, core.PersistentVolumes().List, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		listed = append(listed, pv)
	})
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	claims := map[api.ObjectRef]*corev1.PersistentVolumeClaim{}
	err = kube.Each(ctx, core.PersistentVolumeClaims("").List, metav1.ListOptions{},
		func(claim *corev1.PersistentVolumeClaim) {
			claims[claimRef(claim.Namespace, claim.Name)] = claim
		})
	if err != nil {
		return nil, err
	}
	for _, pv := range listed {
		volume := volumeOf(pv)
		claim := claims[volume.Claim]
		volume.Ephemeral = pv.Status.Phase == corev1.VolumeBound && (claim == nil || isOwnedByPod(claim)) ||
			wasJustReleased(pv)
		if claim != nil && !isClaimOf(claim, pv) {
			volume.Claim = api.ObjectRef{}
		}
		volumes = append(volumes, volume)
	}
	return volumes, nil
}

func isOwnedByPod(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod"
}

// isClaimOf reports whether the claim that a volume's claimRef names is really that volume's. It is not if it was
// recreated before the volume was marked Released, or if the volume was reserved for a claim that bound to another.
func isClaimOf(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) bool {
	if uid := pv.Spec.ClaimRef.UID; uid != "" && uid != claim.UID {
		return false
	}
	return claim.Spec.VolumeName == "" || claim.Spec.VolumeName == pv.Name
}

// wasJustReleased reports whether a volume was released so recently that its driver may still be deleting it.
func wasJustReleased(pv *corev1.PersistentVolume) bool {
	const reclaimTime = 2 * time.Minute
	since := pv.Status.LastPhaseTransitionTime
	return pv.Status.Phase == corev1.VolumeReleased && since != nil && time.Since(since.Time) < reclaimTime
}

func volumeOf(pv *corev1.PersistentVolume) teardown.PersistentVolume {
	volume := teardown.PersistentVolume{
		Name: pv.Name, Retain: pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete,
		Unused: pv.Status.Phase == corev1.VolumeAvailable,
	}
	volume.Kind, volume.ID = storageOf(pv)
	if volume.Kind == api.AWSOtherStorage {
		volume.OnNodes = whyOnNodes(pv)
	}
	// A released volume's claim is gone. Any claim that now has its name is a different one.
	released := pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed
	if claim := pv.Spec.ClaimRef; claim != nil && !released {
		volume.Claim = claimRef(claim.Namespace, claim.Name)
	}
	return volume
}

var fileSystemID = regexp.MustCompile(`\bfs-[0-9a-f]+`)

// storageOf returns the kind and ID of the storage behind a volume.
func storageOf(pv *corev1.PersistentVolume) (api.AWSResourceKind, string) {
	csi := pv.Spec.CSI
	switch {
	case pv.Spec.AWSElasticBlockStore != nil:
		return api.AWSVolume, path.Base(pv.Spec.AWSElasticBlockStore.VolumeID)
	case pv.Spec.NFS != nil && strings.Contains(pv.Spec.NFS.Server, ".efs.") &&
		fileSystemID.MatchString(pv.Spec.NFS.Server):
		return api.AWSEFSFileSystem, fileSystemID.FindString(pv.Spec.NFS.Server)
	case csi == nil:
		return api.AWSOtherStorage, "of PersistentVolume " + pv.Name
	case strings.HasPrefix(csi.Driver, "ebs.csi."):
		return api.AWSVolume, csi.VolumeHandle
	case strings.HasPrefix(csi.Driver, "efs.csi.") && fileSystemID.MatchString(csi.VolumeHandle):
		return api.AWSEFSFileSystem, fileSystemID.FindString(csi.VolumeHandle)
	case strings.HasPrefix(csi.Driver, "fsx.") && fileSystemID.MatchString(csi.VolumeHandle):
		return api.AWSFSxFileSystem, fileSystemID.FindString(csi.VolumeHandle)
	}
	return api.AWSOtherStorage, csi.VolumeHandle + " of " + csi.Driver
}

func claimRef(namespace, name string) api.ObjectRef {
	return api.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}
}

func (c *Cleaner) observeVolumes(ctx context.Context, options api.TeardownOptions, state *teardown.KubeState) error {
	volumes, err := c.listVolumes(ctx)
	if err != nil {
		return err
	}
	state.Volumes = volumes
	for i, volume := range state.Volumes {
		if !volume.ShouldDelete(options) || volume.Claim.Name == "" {
			continue
		}
		state.Volumes[i].ClaimDeletes, err = c.deletionsOf(ctx, volume.Claim)
		if err != nil {
			return err
		}
	}
	contents, err := c.list(ctx, nil, snapshotContentKind)
	for _, content := range contents {
		if id, _ := nestedField(content, "status", "snapshotHandle").(string); strings.HasPrefix(id, "snap-") {
			state.Referenced = append(state.Referenced,
				plan.NewIntendedSurvivor(api.AWSSnapshot, id, teardown.SnapshotReason))
		}
	}
	return err
}

// RetainVolumes sets the reclaim policy of every volume that is not to be deleted to Retain, and returns those volumes.
// It returns a problem.NotYet until it has read that policy back from all of them.
func (c *Cleaner) RetainVolumes(
	ctx context.Context, toDelete teardown.VolumeDeletion,
) (kept []teardown.PersistentVolume, err error) {
	volumes, err := c.listVolumes(ctx)
	if err != nil {
		return nil, err
	}
	// No reclaim policy protects data that is on a node.
	kept = slices.DeleteFunc(volumes, func(v teardown.PersistentVolume) bool {
		return toDelete.Includes(v) || v.OnNodes != ""
	})
	var pending error
	for _, volume := range kept {
		if volume.Retain {
			continue
		}
		if err := c.getAndPatch(ctx, volume.Ref(), `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`); err != nil {
			return nil, err
		}
		pending = problem.Await("the volumes to show reclaim policy Retain")
	}
	return kept, pending
}

// DeleteVolumes has the CSI driver delete the approved volumes. It deletes their claims, and then the pods that mount
// them. A recreated pod cannot be scheduled with a deleted claim, so no workload or operator has to be stopped.
func (c *Cleaner) DeleteVolumes(ctx context.Context, toDelete teardown.VolumeDeletion) error {
	volumes, err := c.listVolumes(ctx)
	if err != nil {
		return err
	}
	var objects []*kube.Object
	claims := sets.New[api.ObjectRef]()
	volumes = slices.DeleteFunc(volumes, func(v teardown.PersistentVolume) bool {
		return !toDelete.Includes(v) && !c.releasing.Has(v.Name)
	})
	for _, volume := range volumes {
		claims.Insert(volume.Claim)
		if !slices.Contains(toDelete.Names, volume.Name) {
			// Remember an ephemeral volume, since it cannot be recognised once its pod is gone.
			c.releasing.Insert(volume.Name)
			continue
		}
		object, err := c.nextToDelete(ctx, volume)
		if err != nil {
			return err
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
	if len(volumes) == 0 {
		return nil
	}
	pending := c.deleteObjects(ctx, objects)
	if !isDoneOrWaiting(pending) {
		return pending
	}
	if err := c.deletePodsMounting(ctx, claims); err != nil {
		return err
	}
	if pending != nil {
		return pending
	}
	return problem.Await("the CSI driver to delete PersistentVolume %s (%s), one of %d",
		volumes[0].Name, volumes[0].ID, len(volumes))
}

// nextToDelete returns a volume's claim. If it has none, it returns the PersistentVolume, but only if the driver will
// not delete that by itself, since deleting it first could leak the disk.
func (c *Cleaner) nextToDelete(ctx context.Context, volume teardown.PersistentVolume) (*kube.Object, error) {
	if volume.Claim.Name != "" {
		if claim, err := c.kube.Get(ctx, volume.Claim); err != nil || claim != nil {
			return claim, err
		}
	}
	object, err := c.kube.Get(ctx, volume.Ref())
	if err != nil || object == nil {
		return nil, err
	}
	if phase := nestedField(object, "status", "phase"); phase == "Available" || phase == "Failed" || c.stripAfter > 0 {
		return object, nil
	}
	return nil, nil
}

// deletePodsMounting deletes the pods that mount some claims. It skips unscheduled pods, which do not block a claim's
// deletion.
func (c *Cleaner) deletePodsMounting(ctx context.Context, claims sets.Set[api.ObjectRef]) error {
	var mounting []*kube.Object
	scheduled := metav1.ListOptions{FieldSelector: "spec.nodeName!="}
	err := kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, scheduled, func(pod *corev1.Pod) {
		if slices.ContainsFunc(claimsOf(pod), claims.Has) {
			mounting = append(mounting, podObject(pod))
		}
	})
	if err != nil {
		return err
	}
	for _, pod := range mounting {
		// A conflict means that another pod has that name by now.
		if err := c.kube.Delete(ctx, manifest.RefOf(pod), pod); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func claimsOf(pod *corev1.Pod) (claims []api.ObjectRef) {
	for _, mount := range pod.Spec.Volumes {
		switch {
		case mount.PersistentVolumeClaim != nil:
			claims = append(claims, claimRef(pod.Namespace, mount.PersistentVolumeClaim.ClaimName))
		case mount.Ephemeral != nil:
			claims = append(claims, claimRef(pod.Namespace, pod.Name+"-"+mount.Name))
		}
	}
	return claims
}
