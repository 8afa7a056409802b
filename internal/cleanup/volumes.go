package cleanup

import (
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// Volumes lists the PersistentVolumes.
func (c *Cleaner) Volumes(ctx context.Context) (volumes []plan.PersistentVolume, err error) {
	err = kube.Each(ctx, c.kube.Typed().CoreV1().PersistentVolumes().List, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		volume := plan.PersistentVolume{Name: pv.Name, Retain: pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete}
		if csi := pv.Spec.CSI; csi != nil && strings.HasPrefix(csi.Driver, "ebs.csi.") {
			volume.EBS = csi.VolumeHandle
		} else if inTree := pv.Spec.AWSElasticBlockStore; inTree != nil {
			volume.EBS = path.Base(inTree.VolumeID)
		}
		// A released volume's claim is gone, and one of that name now is another's.
		if claim := pv.Spec.ClaimRef; claim != nil && pv.Status.Phase != corev1.VolumeReleased && pv.Status.Phase != corev1.VolumeFailed {
			volume.Claim = spec.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name}
		}
		volumes = append(volumes, volume)
	})
	return volumes, err
}

func volumeRef(name string) spec.ObjectRef {
	return spec.ObjectRef{APIVersion: "v1", Kind: "PersistentVolume", Name: name}
}

// RetainAll is done when every volume reads back as Retain.
func (c *Cleaner) RetainAll(ctx context.Context) error {
	volumes, err := c.Volumes(ctx)
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if volume.Retain {
			continue
		}
		_, failure := c.kube.Patch(ctx, volumeRef(volume.Name), types.MergePatchType, []byte(`{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`), kube.WriteOptions{})
		if kube.UnlessAbsent(failure) != nil {
			return failure
		}
		err = problem.Await("the volumes to read back as Retain")
	}
	return err
}

// DeleteVolumes has the CSI driver delete every volume whose policy is Delete: workloads go, then claims, and the driver does the rest.
func (c *Cleaner) DeleteVolumes(ctx context.Context) error {
	volumes, err := c.Volumes(ctx)
	if volumes = slices.DeleteFunc(volumes, func(v plan.PersistentVolume) bool { return v.Retain }); err != nil || len(volumes) == 0 {
		return err
	}
	workloads, err := c.mounting(ctx, volumes)
	if err != nil {
		return err
	}
	if len(workloads) > 0 {
		return c.remove(ctx, workloads)
	}
	var objects []*kube.Object
	for _, volume := range volumes {
		var object *kube.Object
		if volume.Claim.Name != "" {
			object, err = c.kube.Get(ctx, volume.Claim)
		}
		if object == nil && err == nil {
			object, err = c.released(ctx, volume)
		}
		if err != nil {
			return err
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
	if len(objects) > 0 {
		return c.remove(ctx, objects)
	}
	return problem.Await("the CSI driver to delete PersistentVolume %s (%s), one of %d", volumes[0].Name, volumes[0].EBS, len(volumes))
}

// released returns a volume's object only if the driver will not act on it by
// itself. Deleting one that it would could make it forget the disk.
func (c *Cleaner) released(ctx context.Context, volume plan.PersistentVolume) (*kube.Object, error) {
	object, err := c.kube.Get(ctx, volumeRef(volume.Name))
	if err != nil || object == nil {
		return nil, err
	}
	if phase := field(object, "status", "phase"); phase == "Available" || phase == "Failed" || c.stripAfter > 0 {
		return object, nil
	}
	return nil, nil
}

// mounting returns, for each pod that mounts one of the volumes, the topmost workload that would make it again.
func (c *Cleaner) mounting(ctx context.Context, volumes []plan.PersistentVolume) ([]*kube.Object, error) {
	var pods []spec.ObjectRef
	err := kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		for _, mount := range pod.Spec.Volumes {
			claim := pod.Name + "-" + mount.Name // An ephemeral volume's.
			if mount.PersistentVolumeClaim != nil {
				claim = mount.PersistentVolumeClaim.ClaimName
			}
			if slices.ContainsFunc(volumes, func(v plan.PersistentVolume) bool { return v.Claim.Namespace == pod.Namespace && v.Claim.Name == claim }) {
				pods = append(pods, spec.ObjectRef{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
				return
			}
		}
	})
	var workloads []*kube.Object
	for i := 0; i < len(pods) && err == nil; i++ {
		var top *kube.Object
		if top, err = c.topmost(ctx, pods[i]); top != nil && !slices.ContainsFunc(workloads, func(w *kube.Object) bool { return w.GetUID() == top.GetUID() }) {
			workloads = append(workloads, top)
		}
	}
	return workloads, err
}

// topmost stops short of an operator's own resource, whose deletion could take backups and buckets with it.
func (c *Cleaner) topmost(ctx context.Context, ref spec.ObjectRef) (top *kube.Object, err error) {
	for range 4 {
		object, err := c.kube.Get(ctx, ref)
		if err != nil || object == nil {
			return top, err
		}
		top = object
		owner := metav1.GetControllerOf(object)
		if owner == nil || !slices.Contains([]string{"v1", "apps/v1", "batch/v1"}, owner.APIVersion) || owner.Kind == "Node" {
			break
		}
		ref.APIVersion, ref.Kind, ref.Name = owner.APIVersion, owner.Kind, owner.Name
	}
	return top, nil
}
