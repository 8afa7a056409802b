package cleanup

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// DataLostWithNodes lists the data that is lost with the nodes that have some labels.
func DataLostWithNodes(ctx context.Context, client *kube.Client, match labels.Set) ([]api.Deletion, error) {
	nodes := map[string]labels.Set{}
	if err := client.EachNode(ctx, match, func(node *corev1.Node) { nodes[node.Name] = node.Labels }); err != nil {
		return nil, err
	}
	core := client.Typed().CoreV1()
	loss := NewNodeDataLoss(nodes)
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	if err := kube.Each(ctx, core.Pods("").List, unfinished, loss.AddPod); err != nil {
		return nil, err
	}
	err := kube.Each(ctx, core.PersistentVolumes().List, metav1.ListOptions{}, loss.AddVolume)
	return loss.Lost, err
}

// NodeDataLoss collects the data that is lost with some nodes: the volumes and host paths on them, and pods that
// nothing would recreate. Add the cluster's pods first, and then its volumes.
type NodeDataLoss struct {
	Lost  []api.Deletion
	nodes map[string]labels.Set
	// writtenClaims are those that a workload on the nodes writes to. ephemeralClaims are deleted with their pods
	// anyway.
	writtenClaims, ephemeralClaims map[string]bool
}

// NewNodeDataLoss starts a collection for the nodes to be terminated, given as their labels by name.
func NewNodeDataLoss(nodes map[string]labels.Set) *NodeDataLoss {
	return &NodeDataLoss{nodes: nodes, writtenClaims: map[string]bool{}, ephemeralClaims: map[string]bool{}}
}

// AddPod adds what a pod loses with its node. It ignores the host paths of DaemonSets, Jobs and static pods, whose
// data is not meant to outlive the node.
func (l *NodeDataLoss) AddPod(pod *corev1.Pod) {
	if _, terminated := l.nodes[pod.Spec.NodeName]; !terminated {
		return
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			l.ephemeralClaims[pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &volume)] = true
		}
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	isNodeAgent := owner != nil && slices.Contains([]string{"DaemonSet", "Node"}, owner.Kind) || isNodeHelperPod(pod)
	if isNodeAgent || pod.DeletionTimestamp != nil {
		return
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil &&
			!claim.ReadOnly && !isMountedReadOnly(pod.Spec, volume.Name) {
			l.writtenClaims[pod.Namespace+"/"+claim.ClaimName] = true
		}
	}
	l.AddEvictedPod(pod)
	if owner != nil && owner.Kind == "Job" || TaskRunnerOf(pod) != "" {
		return
	}
	for _, dir := range writtenHostPaths(pod.Spec) {
		why := "pod " + pod.Namespace + "/" + pod.Name + " writes to it"
		l.Lost = append(l.Lost, api.Deletion{ResourceRef: api.ResourceRef{Kind: "hostPath", Name: dir}, Data: why})
	}
}

// AddEvictedPod adds a pod that nothing would recreate after its eviction, whether or not its node is terminated.
func (l *NodeDataLoss) AddEvictedPod(pod *corev1.Pod) {
	if metav1.GetControllerOfNoCopy(pod) == nil && pod.DeletionTimestamp == nil && !isNodeHelperPod(pod) &&
		TaskRunnerOf(pod) == "" {
		ref := api.ResourceRef{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		l.Lost = append(l.Lost, api.Deletion{ResourceRef: ref, Data: "it has no controller to recreate it"})
	}
}

// taskRunners has the label that each task scheduler puts on the ownerless pods that it runs.
var taskRunners = []struct{ label, name string }{
	{"airflow_version", "Airflow"}, {"job.runner.gitlab.com/pod", "GitLab Runner"}, {"jenkins/label", "Jenkins"},
}

// TaskRunnerOf returns the task scheduler that runs an ownerless pod, or is empty. Such a pod is treated like a Job's:
// its scheduler sees it fail, and it is replaced too quickly for a waiver to name it.
func TaskRunnerOf(pod *corev1.Pod) string {
	if metav1.GetControllerOfNoCopy(pod) != nil || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return ""
	}
	for _, runner := range taskRunners {
		if pod.Labels[runner.label] != "" {
			return runner.name
		}
	}
	return ""
}

// isNodeHelperPod reports whether a pod with no controller is recreated wherever it is needed: a static pod, or one
// that the S3 CSI driver runs beside each pod that mounts a bucket.
func isNodeHelperPod(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	_, mountsBucket := pod.Labels["s3.csi.aws.com/mountpoint-version"]
	return static || mountsBucket
}

// AddVolume adds a volume whose data is on the nodes. One that is pinned to a node counts even if no pod mounts it.
func (l *NodeDataLoss) AddVolume(pv *corev1.PersistentVolume) {
	why, hostPath := whyOnNodes(pv), pv.Spec.HostPath
	if why == "" || pv.Spec.ClaimRef == nil {
		return
	}
	claim := pv.Spec.ClaimRef.Namespace + "/" + pv.Spec.ClaimRef.Name
	// A directory under /tmp counts here, since a claim on it shows that it is meant to be kept.
	written := hostPath != nil && l.writtenClaims[claim] &&
		(strings.HasPrefix(hostPath.Path, "/tmp/") || !holdsNoData(path.Clean(hostPath.Path)))
	if !l.ephemeralClaims[claim] && (written || l.isPinned(pv)) {
		l.Lost = append(l.Lost, api.Deletion{
			ResourceRef: api.ResourceRef{Kind: "PersistentVolume", Name: pv.Name}, Data: why,
		})
	}
}

// isPinned reports whether a volume's node affinity names one of the nodes or, for a local volume, matches one.
func (l *NodeDataLoss) isPinned(pv *corev1.PersistentVolume) bool {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return false
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(pv.Spec.NodeAffinity.Required)
	for name, nodeLabels := range l.nodes {
		// A selector that does not parse matches nothing.
		matches, _ := selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels}})
		if matches && pv.Spec.Local != nil || namesNode(pv.Spec.NodeAffinity.Required, name, nodeLabels) {
			return true
		}
	}
	return false
}

func namesNode(selector *corev1.NodeSelector, name string, nodeLabels labels.Set) bool {
	for _, term := range selector.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if requirement.Operator == corev1.NodeSelectorOpIn &&
				slices.Contains(requirement.Values, cmp.Or(nodeLabels[requirement.Key], name)) &&
				nodeKey.MatchString(requirement.Key) {
				return true
			}
		}
	}
	return false
}
