package e2e_test

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	fargateNamespace = "serverless"
	// randomAppLabel has the workload's name, on all of its objects.
	randomAppLabel = "random-app"
	// stuckRevision is the revision of the pod that never starts in a stuck rollout.
	stuckRevision = "stuck"
)

var (
	customOwnerAPI    = schema.GroupVersion{Group: "apps.example.com", Version: "v1"}
	customOwnerPlural = map[ownerKind]string{
		ownerCanary: "canaries", ownerDatabase: "databases", ownerBroker: "brokers",
	}
)

// customOwners returns the CRDs of the owners that Kubernetes does not have.
func customOwners() string {
	var definitions []string
	for _, kind := range []ownerKind{ownerCanary, ownerDatabase, ownerBroker} {
		subresources := "scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}"
		if kind == ownerBroker {
			subresources = ""
		}
		definitions = append(definitions,
			fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[3]s},
  versions: [{name: v1, served: true, storage: true, subresources: {%[4]s},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
				customOwnerPlural[kind], customOwnerAPI.Group, kind, subresources))
	}
	return yamlStream(definitions...)
}

type customOwner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              customOwnerSpec `json:"spec"`
}

type customOwnerSpec struct {
	Replicas int    `json:"replicas"`
	Revision string `json:"revision"`
}

func (a randomApp) namespace() string {
	if a.nodeKind == onFargate {
		return fargateNamespace
	}
	return metav1.NamespaceDefault
}

func (a randomApp) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: a.namespace(), Labels: map[string]string{randomAppLabel: a.name}}
}

func (a randomApp) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{randomAppLabel: a.name}}
}

// revisionOf names the template of the pod with that ordinal.
func (a randomApp) revisionOf(ordinal int) string {
	if a.stuckRollout && ordinal == a.replicas-1 {
		return stuckRevision
	}
	return fmt.Sprint("r", a.revision)
}

// expectedReady returns how many of the workload's pods can be Ready.
func (a randomApp) expectedReady() int {
	if a.stuckRollout {
		return a.replicas - 1
	}
	return a.replicas
}

func (a randomApp) template(revision string) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{randomAppLabel: a.name, "revision": revision}, Annotations: map[string]string{},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app:" + revision}}},
	}
	if revision == stuckRevision {
		t.Spec.Containers[0].Image = "app:broken"
	}
	if a.breaksOn != 0 {
		t.Annotations["sandbox.eksflow.io/breaks-on"] = fmt.Sprint("1.", a.breaksOn)
	}
	if a.crashAfter > 0 {
		t.Annotations["sandbox.eksflow.io/breaks-after"] = a.crashAfter.String()
	}
	if a.crashLoops {
		t.Annotations["sandbox.eksflow.io/restarts-after"] = "2s"
	}
	if a.slow {
		t.Annotations["sandbox.eksflow.io/ready-after"] = "1500ms"
	}
	a.constrainToNodes(&t.Spec)
	return t
}

func (a randomApp) constrainToNodes(pod *corev1.PodSpec) {
	const group = "eks.amazonaws.com/nodegroup"
	affinity := func(all ...corev1.NodeSelectorRequirement) *corev1.Affinity {
		required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: all}}}
		return &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required},
		}
	}
	switch {
	case a.selectsOldName:
		pod.NodeSelector = map[string]string{group: "legacy"}
	case a.nodeKind == onManaged:
		pod.NodeSelector = map[string]string{group: "web"}
	case a.nodeKind == onAL2:
		pod.Affinity = affinity(corev1.NodeSelectorRequirement{Key: group, Operator: corev1.NodeSelectorOpExists},
			corev1.NodeSelectorRequirement{Key: group, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"web"}})
	case a.nodeKind == onSelfManaged:
		pod.Affinity = affinity(corev1.NodeSelectorRequirement{
			Key: "sandbox.eksflow.io/group", Operator: corev1.NodeSelectorOpExists,
		})
	case a.nodeKind == onKarpenterNodes:
		pod.NodeSelector = map[string]string{"karpenter.sh/nodepool": "spot"}
	case a.nodeKind == onAutoMode:
		pod.NodeSelector = map[string]string{"eks.amazonaws.com/compute-type": "auto"}
	}
}

// owner returns the top-level object, and its resource.
func (a randomApp) owner() (schema.GroupVersionResource, any) {
	newest := a.revisionOf(a.replicas - 1)
	builtIn := metav1.TypeMeta{APIVersion: "apps/v1", Kind: string(a.kind)}
	switch a.kind {
	case ownerDeployment:
		d := appsv1.Deployment{TypeMeta: builtIn, ObjectMeta: a.meta(a.name), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(a.replicas)), Selector: a.selector(), Template: a.template(newest),
			RevisionHistoryLimit: new(int32(1)),
		}}
		if a.stuckRollout {
			d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1)),
			}
		}
		return appsv1.SchemeGroupVersion.WithResource("deployments"), d
	case ownerStatefulSet:
		s := appsv1.StatefulSet{TypeMeta: builtIn, ObjectMeta: a.meta(a.name), Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(a.replicas)), Selector: a.selector(), Template: a.template(newest),
			PodManagementPolicy: appsv1.ParallelPodManagement,
		}}
		if a.stuckRollout {
			s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{
				Partition: new(int32(a.replicas - 1)),
			}
		}
		if a.zonal {
			s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{
				{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: smallClaim("")},
			}
		}
		return appsv1.SchemeGroupVersion.WithResource("statefulsets"), s
	default:
		return customOwnerAPI.WithResource(customOwnerPlural[a.kind]), customOwner{
			TypeMeta:   metav1.TypeMeta{APIVersion: customOwnerAPI.String(), Kind: string(a.kind)},
			ObjectMeta: a.meta(a.name), Spec: customOwnerSpec{Replicas: a.replicas, Revision: newest},
		}
	}
}

// disruptionBudget returns a budget that allows one eviction, or more once the workload has been scaled up.
func (a randomApp) disruptionBudget() *policyv1.PodDisruptionBudget {
	b := &policyv1.PodDisruptionBudget{
		ObjectMeta: a.meta(a.name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: a.selector()},
	}
	if a.kind == ownerDeployment && !a.stuckRollout {
		b.Spec.MaxUnavailable = new(intstr.FromInt32(1))
	} else {
		b.Spec.MinAvailable = new(intstr.FromInt(a.expectedReady() - 1))
	}
	return b
}

func smallClaim(volume string) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: new(""),
		VolumeName: volume,
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		},
	}
}

// zonalVolume returns the volume and the claim of one pod, as the EBS driver would have left them.
func (a randomApp) zonalVolume(ordinal int, zone string) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	name := fmt.Sprintf("data-%s-%d", a.name, ordinal)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: a.meta(name), Spec: smallClaim(name)}
	inZone := corev1.NodeSelectorRequirement{
		Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone},
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: claim.Labels},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{
					Driver: "ebs.csi.aws.com", VolumeHandle: "vol-" + strings.TrimPrefix(name, "data-"),
				},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}},
				},
			}},
		},
	}, claim
}
