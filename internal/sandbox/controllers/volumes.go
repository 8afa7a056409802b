package controllers

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	ebsDriver       = "ebs.csi.aws.com"
	provisionedBy   = "pv.kubernetes.io/provisioned-by"
	selectedNode    = "volume.kubernetes.io/selected-node"
	volumeFinalizer = "external-provisioner.volume.kubernetes.io/finalizer"
)

var persistentVolumes = resource{Version: "v1", Resource: "persistentvolumes"}

// volumeProvisioner is the EBS CSI driver's provisioner. The controller manager binds the claims.
type volumeProvisioner struct {
	Cluster
	aws *awsClients
	// created holds each claim's volume ID. deleted holds each PersistentVolume whose EBS volume was deleted.
	created   map[types.UID]string
	deleted   map[types.UID]bool
	deletions deletionTimes
}

func newVolumeProvisioner(c Cluster) *volumeProvisioner {
	return &volumeProvisioner{
		Cluster: c, aws: newAWSClients(c), created: map[types.UID]string{}, deleted: map[types.UID]bool{},
		deletions: deletionTimes{},
	}
}

func (v *volumeProvisioner) reconcile(ctx context.Context) error {
	claims, err := v.Client.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range claims.Items {
		if claim := &claims.Items[i]; claim.Spec.VolumeName == "" && claim.Spec.StorageClassName != nil &&
			*claim.Spec.StorageClassName != "" && !isDeleting(claim) {
			err = errors.Join(err, ignoreStale(v.provision(ctx, claim)))
		}
	}
	return errors.Join(err, v.forEach(ctx, persistentVolumes, func(pv *object) error { return v.reclaim(ctx, pv) }))
}

func (v *volumeProvisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	class, err := v.Client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil || class.Provisioner != ebsDriver {
		return err
	}
	zone, err := v.zoneFor(ctx, claim, class)
	if err != nil || zone == "" {
		return err
	}
	name := "pvc-" + string(claim.UID)
	size := claim.Spec.Resources.Requests.Storage()
	if v.created[claim.UID] == "" {
		const gibibyte = 1 << 30
		out, err := v.aws.ec2.CreateVolume(ctx, &ec2.CreateVolumeInput{
			AvailabilityZone: &zone, VolumeType: ec2types.VolumeTypeGp3,
			Size: new(int32((size.Value() + gibibyte - 1) / gibibyte)),
			TagSpecifications: tags{
				"ebs.csi.aws.com/cluster": "true", "ebs.csi.aws.com/cluster-name": v.Name, v.ownedTag(): "owned",
				"CSIVolumeName": name, "kubernetes.io/created-for/pv/name": name,
				"kubernetes.io/created-for/pvc/name":      claim.Name,
				"kubernetes.io/created-for/pvc/namespace": claim.Namespace,
			}.specificationFor(ec2types.ResourceTypeVolume),
		})
		if err != nil {
			return err
		}
		v.created[claim.UID] = *out.VolumeId
		v.recordEvent("CreateVolume", *out.VolumeId)
	}
	inZone := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
		},
	}}}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: ebsDriver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: corev1.ResourceList{corev1.ResourceStorage: *size}, AccessModes: claim.Spec.AccessModes,
			VolumeMode:       claim.Spec.VolumeMode,
			StorageClassName: class.Name, PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name,
				UID: claim.UID,
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: inZone},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: ebsDriver, VolumeHandle: v.created[claim.UID]},
			},
		},
	}
	if *class.ReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		pv.Finalizers = []string{volumeFinalizer}
	}
	_, err = v.Client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil // not bound yet
	}
	return err
}

// zoneFor returns the zone of a claim's volume, or nothing while the claim waits for its first pod.
func (v *volumeProvisioner) zoneFor(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass,
) (string, error) {
	if *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer {
		name := claim.Annotations[selectedNode]
		if name == "" {
			return "", nil
		}
		node, err := v.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			// This makes the scheduler choose again.
			delete(claim.Annotations, selectedNode)
			_, err = v.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).
				Update(ctx, claim, metav1.UpdateOptions{})
			return "", err
		} else if err != nil {
			return "", err
		}
		return node.Labels[corev1.LabelTopologyZone], nil
	}
	for _, term := range class.AllowedTopologies {
		for _, allowed := range term.MatchLabelExpressions {
			if allowed.Key == corev1.LabelTopologyZone {
				return allowed.Values[0], nil
			}
		}
	}
	// The real provisioner takes any zone that has a node.
	list, err := v.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: corev1.LabelTopologyZone})
	if err != nil || len(list.Items) == 0 {
		return "", err
	}
	var zones []string
	for _, node := range list.Items {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	return slices.Min(zones), nil
}

func (v *volumeProvisioner) reclaim(ctx context.Context, pv *object) error {
	if pv.GetAnnotations()[provisionedBy] != ebsDriver {
		return nil
	}
	if nestedString(pv, "spec", "persistentVolumeReclaimPolicy") != string(corev1.PersistentVolumeReclaimDelete) {
		// The finalizer guards only a volume that is to be deleted.
		return v.setFinalizer(ctx, persistentVolumes, pv, volumeFinalizer, false)
	}
	if nestedString(pv, "status", "phase") != string(corev1.VolumeReleased) || v.deletions.track(pv) < v.Delay() {
		return nil
	}
	if id := nestedString(pv, "spec", "csi", "volumeHandle"); !v.deleted[pv.GetUID()] {
		err := ensureDeleted(&id, func() error {
			_, err := v.aws.ec2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &id})
			if err == nil {
				v.recordEvent("DeleteVolume", id)
			}
			return err
		})
		if err != nil {
			return err
		}
		v.deleted[pv.GetUID()] = true
	}
	if err := v.setFinalizer(ctx, persistentVolumes, pv, volumeFinalizer, false); err != nil {
		return err
	}
	return v.Client.CoreV1().PersistentVolumes().Delete(ctx, pv.GetName(), metav1.DeleteOptions{})
}
