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

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

var snapshotContent = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotContent"}

// Volumes lists the PersistentVolumes.
func (c *Cleaner) Volumes(ctx context.Context) (volumes []plan.PersistentVolume, err error) {
	core := c.kube.Typed().CoreV1()
	var listed []*corev1.PersistentVolume
	err = kube.Each(ctx, core.PersistentVolumes().List, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		listed = append(listed, pv)
	})
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	lasting := sets.New[spec.ObjectRef]()
	err = kube.Each(ctx, core.PersistentVolumeClaims("").List, metav1.ListOptions{}, func(claim *corev1.PersistentVolumeClaim) {
		if owner := metav1.GetControllerOf(claim); owner == nil || owner.APIVersion != "v1" || owner.Kind != "Pod" {
			lasting.Insert(claimRef(claim.Namespace, claim.Name))
		}
	})
	if err != nil {
		return nil, err
	}
	for _, pv := range listed {
		volume := volumeOf(pv)
		volume.Ephemeral = pv.Status.Phase == corev1.VolumeBound && !lasting.Has(volume.Claim) || justReleased(pv)
		volumes = append(volumes, volume)
	}
	return volumes, nil
}

// justReleased is true of a volume that its driver may be deleting as a matter of course.
func justReleased(pv *corev1.PersistentVolume) bool {
	const reclaimTime = 2 * time.Minute
	since := pv.Status.LastPhaseTransitionTime
	return pv.Status.Phase == corev1.VolumeReleased && since != nil && time.Since(since.Time) < reclaimTime
}

func volumeOf(pv *corev1.PersistentVolume) plan.PersistentVolume {
	volume := plan.PersistentVolume{
		Name: pv.Name, Retain: pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete,
		Unused: pv.Status.Phase == corev1.VolumeAvailable,
	}
	volume.Kind, volume.ID = storageOf(pv)
	if volume.Kind == plan.OtherStorage {
		volume.OnNodes = whyOnNodes(pv)
	}
	// A released volume's claim is gone, and one of that name now is another's.
	released := pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed
	if claim := pv.Spec.ClaimRef; claim != nil && !released {
		volume.Claim = claimRef(claim.Namespace, claim.Name)
	}
	return volume
}

var fileSystemID = regexp.MustCompile(`\bfs-[0-9a-f]+`)

// storageOf names what holds a volume's data.
func storageOf(pv *corev1.PersistentVolume) (plan.AssetKind, string) {
	csi := pv.Spec.CSI
	switch {
	case pv.Spec.AWSElasticBlockStore != nil:
		return plan.Volume, path.Base(pv.Spec.AWSElasticBlockStore.VolumeID)
	case pv.Spec.NFS != nil && strings.Contains(pv.Spec.NFS.Server, ".efs.") && fileSystemID.MatchString(pv.Spec.NFS.Server):
		return plan.EFSFileSystem, fileSystemID.FindString(pv.Spec.NFS.Server)
	case csi == nil:
		return plan.OtherStorage, "of PersistentVolume " + pv.Name
	case strings.HasPrefix(csi.Driver, "ebs.csi."):
		return plan.Volume, csi.VolumeHandle
	case strings.HasPrefix(csi.Driver, "efs.csi.") && fileSystemID.MatchString(csi.VolumeHandle):
		return plan.EFSFileSystem, fileSystemID.FindString(csi.VolumeHandle)
	case strings.HasPrefix(csi.Driver, "fsx.") && fileSystemID.MatchString(csi.VolumeHandle):
		return plan.FSxFileSystem, fileSystemID.FindString(csi.VolumeHandle)
	}
	return plan.OtherStorage, csi.VolumeHandle + " of " + csi.Driver
}

func claimRef(namespace, name string) spec.ObjectRef {
	return spec.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}
}

func (c *Cleaner) surveyVolumes(ctx context.Context, options spec.TeardownOptions, inside *plan.Inside) error {
	volumes, err := c.Volumes(ctx)
	if err != nil {
		return err
	}
	inside.Volumes = volumes
	for i, volume := range inside.Volumes {
		if !volume.GoesUnder(options) || volume.Claim.Name == "" {
			continue
		}
		inside.Volumes[i].ClaimDeletes, err = c.deletionsOf(ctx, volume.Claim)
		if err != nil {
			return err
		}
	}
	contents, err := c.list(ctx, nil, snapshotContent)
	for _, content := range contents {
		if id, _ := field(content, "status", "snapshotHandle").(string); strings.HasPrefix(id, "snap-") {
			inside.Used = append(inside.Used, plan.Staying(plan.Snapshot, id, plan.SnapshotReason))
		}
	}
	return err
}

// Retain sets every volume that is not to go to Retain. It returns them once they read back so.
func (c *Cleaner) Retain(ctx context.Context, going plan.VolumeDeletion) (staying []plan.PersistentVolume, err error) {
	volumes, err := c.Volumes(ctx)
	if err != nil {
		return nil, err
	}
	// No policy saves what is on a node.
	staying = slices.DeleteFunc(volumes, func(v plan.PersistentVolume) bool { return going.Has(v) || v.OnNodes != "" })
	var pending error
	for _, volume := range staying {
		if volume.Retain {
			continue
		}
		if err := c.getAndPatch(ctx, volume.Ref(), `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`); err != nil {
			return nil, err
		}
		pending = problem.Await("the volumes to show reclaim policy Retain")
	}
	return staying, pending
}

// DeleteVolumes has the CSI driver delete the approved volumes. Claims go first, and then the pods that mount them.
// A pod that is made again cannot be scheduled with a deleted claim, so no workload or operator has to be stopped.
func (c *Cleaner) DeleteVolumes(ctx context.Context, going plan.VolumeDeletion) error {
	volumes, err := c.Volumes(ctx)
	if err != nil {
		return err
	}
	var objects []*kube.Object
	claims := sets.New[spec.ObjectRef]()
	volumes = slices.DeleteFunc(volumes, func(v plan.PersistentVolume) bool { return !going.Has(v) && !c.releasing.Has(v.Name) })
	for _, volume := range volumes {
		claims.Insert(volume.Claim)
		if !slices.Contains(going.Names, volume.Name) {
			c.releasing.Insert(volume.Name) // An ephemeral one goes with its pod, and is then not known as such.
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
	pending := c.remove(ctx, objects)
	if !succeededOrWaits(pending) {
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

// nextToDelete returns a volume's claim. With none, it returns the volume's own object, but only if the driver
// will not act on that by itself: deleting one that it would could make it forget the disk.
func (c *Cleaner) nextToDelete(ctx context.Context, volume plan.PersistentVolume) (*kube.Object, error) {
	if volume.Claim.Name != "" {
		if claim, err := c.kube.Get(ctx, volume.Claim); err != nil || claim != nil {
			return claim, err
		}
	}
	object, err := c.kube.Get(ctx, volume.Ref())
	if err != nil || object == nil {
		return nil, err
	}
	if phase := field(object, "status", "phase"); phase == "Available" || phase == "Failed" || c.stripAfter > 0 {
		return object, nil
	}
	return nil, nil
}

// deletePodsMounting leaves out pods that have no node, since they do not hold a claim.
func (c *Cleaner) deletePodsMounting(ctx context.Context, claims sets.Set[spec.ObjectRef]) error {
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

func claimsOf(pod *corev1.Pod) (claims []spec.ObjectRef) {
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
