package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// The oracle uses only the API server's pods and nodes, and the command's exit code. It imports nothing of the
// product.

// podState is one state of a pod.
type podState struct {
	at                        time.Time
	uid                       types.UID
	name, app, revision, node string
	// A pod that is being deleted is not ready.
	ready, deleting, gone bool
}

func podStateOf(pod *corev1.Pod, gone bool) podState {
	s := podState{
		at: time.Now(), uid: pod.UID, name: pod.Name, app: pod.Labels[randomAppLabel], revision: pod.Labels["revision"],
		node: pod.Spec.NodeName, deleting: gone || pod.DeletionTimestamp != nil, gone: gone,
	}
	s.ready = !s.deleting && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return s
}

func (s podState) ordinal() int {
	ordinal, _ := strconv.Atoi(s.name[strings.LastIndex(s.name, "-")+1:]) // Only pods with ordinals are asked.
	return ordinal
}

// nodeState is the part of a node's state that the oracle uses.
type nodeState struct {
	minor int
	// drainedByEksflow is true if eksflow itself drains the node, and not EKS or Karpenter.
	drainedByEksflow bool
	cordoned         bool
}

func nodeStateOf(node *corev1.Node) nodeState {
	minor, _ := strconv.Atoi(strings.Split(node.Status.NodeInfo.KubeletVersion+".", ".")[1]) // The sandbox wrote it.
	lastAL2 := node.Status.NodeInfo.OSImage == "Amazon Linux 2" && minor == firstMinorWithoutAL2-1
	return nodeState{
		minor: minor, cordoned: node.Spec.Unschedulable,
		drainedByEksflow: lastAL2 || node.Labels["sandbox.eksflow.io/group"] != "" ||
			node.Labels["eks.amazonaws.com/compute-type"] == "fargate",
	}
}

// outageWatcher records every state of the workloads' pods, and every node that there has been.
type outageWatcher struct {
	mu    sync.Mutex
	log   []podState
	pods  map[types.UID]podState
	nodes map[string]nodeState
	// changes counts restarts of the API server, and nodes that came, went or were cordoned.
	changes int
	// missed is set if a watch could not be resumed where it ended.
	missed error
}

// watchForOutages starts an outageWatcher. Call it before the workloads are created.
func watchForOutages(ctx context.Context, tasks *sync.WaitGroup, client kubernetes.Interface) (*outageWatcher, error) {
	w := &outageWatcher{pods: map[types.UID]podState{}, nodes: map[string]nodeState{}}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range nodes.Items {
		w.nodes[nodes.Items[i].Name] = nodeStateOf(&nodes.Items[i])
	}
	// One etcd numbers the changes of all kinds.
	from := nodes.ResourceVersion
	tasks.Go(func() { w.watchFrom(ctx, client.CoreV1().Nodes().Watch, metav1.ListOptions{ResourceVersion: from}) })
	tasks.Go(func() {
		w.watchFrom(ctx, client.CoreV1().Pods("").Watch, metav1.ListOptions{
			ResourceVersion: from, LabelSelector: randomAppLabel,
		})
	})
	return w, nil
}

// watchFrom resumes a broken watch from its last event, so an API server restart hides nothing.
func (w *outageWatcher) watchFrom(
	ctx context.Context, start func(context.Context, metav1.ListOptions) (watch.Interface, error),
	options metav1.ListOptions,
) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		events, err := start(ctx, options)
		if err != nil {
			continue
		}
		for event := range events.ResultChan() {
			w.update(event.Object, event.Type == watch.Deleted)
			if object, ok := event.Object.(metav1.Object); ok {
				options.ResourceVersion = object.GetResourceVersion()
			}
		}
		if options.LabelSelector == "" {
			w.mu.Lock()
			w.changes++ // Only one of the two watches counts the restart that ended it.
			w.mu.Unlock()
		}
	}
}

func (w *outageWatcher) update(object runtime.Object, gone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch object := object.(type) {
	case *corev1.Pod:
		s := podStateOf(object, gone)
		w.log, w.pods[s.uid] = append(w.log, s), s
		if gone {
			delete(w.pods, s.uid)
		}
	case *corev1.Node:
		if s := nodeStateOf(object); gone || s != w.nodes[object.Name] {
			w.nodes[object.Name] = s
			w.changes++
		}
	case *metav1.Status:
		if object.Reason == metav1.StatusReasonExpired {
			w.missed = fmt.Errorf("the watcher missed events: %s", object.Message)
		}
	}
}

// podsOf returns a workload's pods, by name.
func (w *outageWatcher) podsOf(app string) []podState {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods := slices.DeleteFunc(slices.Collect(maps.Values(w.pods)), func(pod podState) bool { return pod.app != app })
	slices.SortFunc(pods, func(a, b podState) int { return strings.Compare(a.name, b.name) })
	return pods
}

func (w *outageWatcher) changeCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changes
}

// podHistory is what happened to one workload's pods.
type podHistory struct {
	log   []podState
	nodes map[string]nodeState
}

func (w *outageWatcher) historyOf(app string) podHistory {
	w.mu.Lock()
	defer w.mu.Unlock()
	return podHistory{slices.DeleteFunc(slices.Clone(w.log), func(s podState) bool {
		return s.app != app
	}), maps.Clone(w.nodes)}
}

// isOnBadKubelet reports whether the pod is on a kubelet on which it has crashed, or will.
func (h podHistory) isOnBadKubelet(s podState, breaksOn int) bool {
	return breaksOn != 0 && h.nodes[s.node].minor == breaksOn
}

func (h podHistory) reachedBadKubelet(breaksOn int) bool {
	return slices.ContainsFunc(h.log, func(s podState) bool { return h.isOnBadKubelet(s, breaksOn) })
}

// nodesLost returns the most nodes from which eksflow took Ready pods, without the workload being back at its
// baseline in between, if any of its pods went to a kubelet on which it breaks. A pod that moves to another old node
// and is Ready there is not lost.
func (h podHistory) nodesLost(baseline, breaksOn int) (most []string) {
	healthy := map[types.UID]bool{}
	lost := map[string]bool{}
	broke := false
	for _, s := range h.log {
		if healthy[s.uid] && s.deleting && h.nodes[s.node].drainedByEksflow {
			lost[s.node] = true
		}
		broke = broke || h.isOnBadKubelet(s, breaksOn)
		delete(healthy, s.uid)
		if s.ready && !h.isOnBadKubelet(s, breaksOn) {
			healthy[s.uid] = true
		}
		if len(healthy) >= baseline {
			clear(lost)
		}
		if broke && len(lost) > len(most) {
			most = slices.Sorted(maps.Keys(lost))
		}
	}
	return most
}

// lostLastPod reports whether eksflow took a pod when the workload had no other that was Ready and would stay so.
func (h podHistory) lostLastPod(breaksOn int) bool {
	healthy := map[types.UID]bool{}
	for _, s := range h.log {
		if len(healthy) == 1 && healthy[s.uid] && s.deleting && h.nodes[s.node].drainedByEksflow {
			return true
		}
		delete(healthy, s.uid)
		if s.ready && !h.isOnBadKubelet(s, breaksOn) {
			healthy[s.uid] = true
		}
	}
	return false
}

// String lists each change of a pod's node or readiness.
func (h podHistory) String() string {
	var lines []string
	last := map[types.UID]string{}
	for _, s := range h.log {
		state := fmt.Sprintf("%s on %s (1.%d): ready %t, deleted %t", s.name, s.node, h.nodes[s.node].minor,
			s.ready, s.deleting)
		if s.node != "" && state != last[s.uid] {
			lines = append(lines, s.at.Format("15:04:05.000 ")+state)
			last[s.uid] = state
		}
	}
	return strings.Join(lines[max(len(lines)-40, 0):], "\n")
}

// readyRatio is a workload's number of Ready pods, and the number that its owner wants.
type readyRatio struct{ ready, wanted int }

func readyRatioOf(a randomApp, pods []podState) readyRatio {
	ready := slices.DeleteFunc(slices.Clone(pods), func(pod podState) bool {
		return pod.app != a.name || !pod.ready
	})
	return readyRatio{len(ready), a.replicas}
}

func (s readyRatio) worseThan(other readyRatio) bool {
	return s.ready*other.wanted < other.ready*s.wanted
}

func (s readyRatio) String() string { return fmt.Sprintf("%d of %d pods", s.ready, s.wanted) }

func TestOutageOracleCountsLostNodes(t *testing.T) {
	nodes := map[string]nodeState{
		"one": {minor: 33, drainedByEksflow: true}, "two": {minor: 33, drainedByEksflow: true}, "managed": {minor: 33},
		"new": {minor: 34},
	}
	// +a@one is pod a turning Ready on node one, and -a@one is its deletion.
	for name, test := range map[string]struct {
		events string
		lost   []string
		all    bool
	}{
		"a roll that stops":                 {"+a@one +b@two -a@one +c@new", []string{"one"}, false},
		"a roll that goes on":               {"+a@one +b@two -a@one +c@new -b@two", []string{"one", "two"}, true},
		"a roll that outruns the scheduler": {"+a@one +b@two -a@one -b@two +c@new", []string{"one", "two"}, true},
		"a pod that first went to an old node": {
			"+a@one +b@two -a@one +c@two -b@two -c@two +d@new", []string{"two"}, true,
		},
		"a node that EKS drained": {"+a@managed +b@two -a@managed +c@new -b@two", []string{"two"}, true},
	} {
		history := podHistory{nodes: nodes}
		for event := range strings.FieldsSeq(test.events) {
			pod, node, _ := strings.Cut(event[1:], "@")
			history.log = append(history.log, podState{
				uid: types.UID(pod), node: node, ready: event[0] == '+', deleting: event[0] == '-',
			})
		}
		require.Equal(t, test.lost, history.nodesLost(2, 34), name)
		require.Equal(t, test.all, history.lostLastPod(34), name)
	}
}
