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

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
)

// LostWithNodes lists the data that goes with the nodes that have some labels.
func LostWithNodes(ctx context.Context, client *kube.Client, match labels.Set) ([]guard.Deletion, error) {
	nodes := map[string]labels.Set{}
	if err := client.EachNode(ctx, match, func(node *corev1.Node) { nodes[node.Name] = node.Labels }); err != nil {
		return nil, err
	}
	core := client.Typed().CoreV1()
	loss := NewNodeLoss(nodes)
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	if err := kube.Each(ctx, core.Pods("").List, unfinished, loss.AddPod); err != nil {
		return nil, err
	}
	err := kube.Each(ctx, core.PersistentVolumes().List, metav1.ListOptions{}, loss.AddVolume)
	return loss.Lost, err
}

// NodeLoss collects the data that goes with some nodes: the volumes and folders on them, and pods that nothing would
// recreate. Give it the cluster's pods, and then its volumes.
type NodeLoss struct {
	Lost  []guard.Deletion
	nodes map[string]labels.Set
	// written are the claims that a workload on the nodes writes to, and scratch those that end with their pods anyway.
	written, scratch map[string]bool
}

// NewNodeLoss takes the labels of each node that goes, by its name.
func NewNodeLoss(nodes map[string]labels.Set) *NodeLoss {
	return &NodeLoss{nodes: nodes, written: map[string]bool{}, scratch: map[string]bool{}}
}

// AddPod leaves out the folders of DaemonSets, Jobs and static pods, which are the node's own business.
func (l *NodeLoss) AddPod(pod *corev1.Pod) {
	if _, goes := l.nodes[pod.Spec.NodeName]; !goes {
		return
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			l.scratch[pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &volume)] = true
		}
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	ofTheNode := owner != nil && slices.Contains([]string{"DaemonSet", "Node"}, owner.Kind) || servesItsNode(pod)
	if ofTheNode || pod.DeletionTimestamp != nil {
		return
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && !claim.ReadOnly && !onlyRead(pod.Spec, volume.Name) {
			l.written[pod.Namespace+"/"+claim.ClaimName] = true
		}
	}
	l.AddEvicted(pod)
	if owner != nil && owner.Kind == "Job" || TaskRunnerOf(pod) != "" {
		return
	}
	for _, folder := range writtenHostPaths(pod.Spec) {
		why := "pod " + pod.Namespace + "/" + pod.Name + " writes to it"
		l.Lost = append(l.Lost, guard.Deletion{Ref: guard.Ref{Kind: "hostPath", Name: folder}, Data: why})
	}
}

// AddEvicted takes a pod that is put off its node, whether or not the node stays.
func (l *NodeLoss) AddEvicted(pod *corev1.Pod) {
	if metav1.GetControllerOfNoCopy(pod) == nil && pod.DeletionTimestamp == nil && !servesItsNode(pod) && TaskRunnerOf(pod) == "" {
		ref := guard.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		l.Lost = append(l.Lost, guard.Deletion{Ref: ref, Data: "it has no controller to recreate it"})
	}
}

// taskRunners has a label that each scheduler puts on the pods that it runs with no owner.
var taskRunners = []struct{ label, name string }{
	{"airflow_version", "Airflow"}, {"job.runner.gitlab.com/pod", "GitLab Runner"}, {"jenkins/label", "Jenkins"},
}

// TaskRunnerOf names the scheduler whose task an ownerless pod is, or is empty. Such a pod counts as a Job's:
// its scheduler sees it fail, and another takes its place too soon for a waiver to name it.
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

// servesItsNode is true of a pod with no controller that is made again wherever it is needed: a static pod,
// or one that the S3 CSI driver runs beside each pod that mounts a bucket.
func servesItsNode(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	_, mountsBucket := pod.Labels["s3.csi.aws.com/mountpoint-version"]
	return static || mountsBucket
}

// AddVolume counts a volume that is pinned to one of the nodes whether or not a pod has it mounted.
func (l *NodeLoss) AddVolume(pv *corev1.PersistentVolume) {
	why, folder := whyOnNodes(pv), pv.Spec.HostPath
	if why == "" || pv.Spec.ClaimRef == nil {
		return
	}
	claim := pv.Spec.ClaimRef.Namespace + "/" + pv.Spec.ClaimRef.Name
	// Somebody who gives a folder under /tmp a claim means to keep it.
	written := folder != nil && l.written[claim] && (strings.HasPrefix(folder.Path, "/tmp/") || !holdsNoData(path.Clean(folder.Path)))
	if !l.scratch[claim] && (written || l.pinned(pv)) {
		l.Lost = append(l.Lost, guard.Deletion{Ref: guard.Ref{Kind: "PersistentVolume", Name: pv.Name}, Data: why})
	}
}

// pinned is true if a volume's node affinity names one of the nodes, or a local volume's matches one.
func (l *NodeLoss) pinned(pv *corev1.PersistentVolume) bool {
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
				slices.Contains(requirement.Values, cmp.Or(nodeLabels[requirement.Key], name)) && nodeKey.MatchString(requirement.Key) {
				return true
			}
		}
	}
	return false
}
