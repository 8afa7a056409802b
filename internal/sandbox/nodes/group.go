package nodes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
)

const (
	groupLabel = "eks.amazonaws.com/nodegroup"
	// ComputeType labels the nodes of Fargate and Auto Mode.
	ComputeType = "eks.amazonaws.com/compute-type"
	// revisionAnnotation tells a roll which nodes are out of date.
	revisionAnnotation = "sandbox.eksflow.io/revision"
)

// launchCount numbers the nodes of all clusters, so that no name is used twice.
var launchCount atomic.Uint32

// Template describes the nodes that a group launches.
type Template struct {
	// Revision differs whenever existing nodes must be replaced.
	Revision       string
	NamePrefix     string
	Annotations    map[string]string
	KubeletVersion string
	OSImage        string
	Architecture   string
	InstanceType   string
	Region         string
	Labels         map[string]string
	Taints         []corev1.Taint
	// ProviderID, if set, names the instance of the one node to be launched.
	ProviderID string
}

// Group is the nodes of one managed node group or, if it has no name, nodes outside any.
type Group struct {
	Client   kubernetes.Interface
	Name     string
	Template Template
	// Instances is set for a managed node group.
	Instances Instances
}

// ForEach runs do for several items at once, as machines act independently. It returns the first error, once all have
// ended.
func ForEach[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

// Launch adds nodes and returns their names. They are Ready if the CNI is installed.
func (g Group) Launch(ctx context.Context, count int) ([]string, error) {
	zones, err := g.nextZones(ctx, count)
	if err != nil {
		return nil, err
	}
	return g.launchIn(ctx, zones)
}

// launchIn adds a node for each item of zones.
func (g Group) launchIn(ctx context.Context, zones []string) ([]string, error) {
	if len(zones) == 0 {
		return nil, nil
	}
	cniInstalled, err := hasCNI(ctx, g.Client)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, zone := range zones {
		node := g.newNode(zone)
		if !cniInstalled && needsCNI(node) {
			setReadiness(node, cniMissing)
		}
		node, err := g.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		if err != nil {
			return names, fmt.Errorf("register a node: %w", err)
		}
		if g.Instances != nil {
			g.Instances.AddInstance(node)
		}
		names = append(names, node.Name)
	}
	return names, nil
}

// newNode returns a Node with no addresses, so that nothing can try to reach it. If zone is empty, nodes alternate
// between a and b.
func (g Group) newNode(zone string) *corev1.Node {
	t := g.Template
	n := launchCount.Add(1)
	now := metav1.Now()
	name := t.NamePrefix + fmt.Sprintf("ip-10-%d-%d-%d.%s.compute.internal", n>>16&0xff, n>>8&0xff, n&0xff, t.Region)
	if t.ProviderID != "" {
		zone = path.Base(path.Dir(t.ProviderID))
	}
	zone = cmp.Or(zone, t.Region+string("ab"[n%2]))
	labels := map[string]string{
		corev1.LabelHostname:           name,
		corev1.LabelOSStable:           "linux",
		corev1.LabelArchStable:         t.Architecture,
		corev1.LabelInstanceTypeStable: t.InstanceType,
		corev1.LabelTopologyRegion:     t.Region,
		corev1.LabelTopologyZone:       zone,
	}
	if g.Name != "" {
		labels[groupLabel] = g.Name
	}
	maps.Copy(labels, t.Labels)
	annotations := map[string]string{revisionAnnotation: t.Revision}
	maps.Copy(annotations, t.Annotations)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("4"),
		corev1.ResourceMemory:           resource.MustParse("16Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("20Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: annotations},
		Spec: corev1.NodeSpec{
			ProviderID: cmp.Or(t.ProviderID, fmt.Sprintf("aws:///%s/i-0%016x", zone, rand.Uint64())),
			Taints:     slices.Clone(t.Taints),
		},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: now, LastTransitionTime: now,
			}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: t.KubeletVersion, OSImage: t.OSImage, OperatingSystem: "linux",
				Architecture: t.Architecture, ContainerRuntimeVersion: containerRuntime(t.KubeletVersion),
			},
		},
	}
}

// containerRuntime returns the runtime of EKS's images, which moved to containerd 2.1 with 1.34.
func containerRuntime(kubeletVersion string) string {
	if catalog.Minor(kubeletVersion) < 34 {
		return "containerd://1.7.27"
	}
	return "containerd://2.1.4"
}

// Terminate deletes nodes and their pods, ignoring PodDisruptionBudgets.
func (g Group) Terminate(ctx context.Context, names []string) error {
	return ForEach(names, func(name string) error {
		if err := ignoreStale(g.Client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
			return err
		}
		if g.Instances != nil {
			g.Instances.RemoveInstance(name)
		}
		return g.deletePodsOn(ctx, name)
	})
}

// deletePodsOn deletes the pods of a deleted node.
func (g Group) deletePodsOn(ctx context.Context, node string) error {
	pods, err := g.listPodsOn(ctx, node)
	if err != nil {
		return err
	}
	for i := range pods {
		if err := forceDeletePod(ctx, g.Client, &pods[i]); err != nil {
			return err
		}
	}
	return nil
}

func (g Group) listPodsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	list, err := g.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
