package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
)

// Workload is the pods of one top-level owner.
type Workload struct {
	Name          string
	Wanted, Ready int
	// Controllers gives the creation time of each Deployment, StatefulSet and DaemonSet in it, by name.
	Controllers map[string]time.Time

	pods []snapshotPod
	// perNode is set if it has a DaemonSet, which must run on every new node too.
	perNode bool
	// hasControllerDown is set if one of its controllers has no Ready pod, which a scale-up of another must not hide.
	hasControllerDown bool
	createError       string
}

// snapshotPod is a pod with its status and its node at the time of a snapshot.
type snapshotPod struct {
	*pod
	status podStatus
	onNode plan.Node
}

// isNamed reports whether name is the workload's own or one of its controllers'.
func (w *Workload) isNamed(name string) bool {
	_, isController := w.Controllers[name]
	return isController || name == w.Name
}

func (w *Workload) count(s podStatus) (n int) {
	for _, p := range w.pods {
		if p.status == s {
			n++
		}
	}
	return n
}

func (w *Workload) statusOf(uid types.UID) (s podStatus, exists bool) {
	i := slices.IndexFunc(w.pods, func(p snapshotPod) bool { return p.uid == uid })
	if i < 0 {
		return s, false
	}
	return w.pods[i].status, true
}

// Causes names the pods that are not Ready, each with its node and the reason.
func (w *Workload) Causes() string {
	const most = 3
	unready := slices.DeleteFunc(slices.Clone(w.pods), func(p snapshotPod) bool { return p.status == ready })
	slices.SortFunc(unready, func(a, b snapshotPod) int {
		return cmp.Or(cmp.Compare(b.status, a.status), cmp.Compare(a.name, b.name))
	})
	var causes []string
	for _, p := range unready[:min(len(unready), most)] {
		causes = append(causes, p.String())
	}
	if len(unready) > most {
		causes = append(causes, fmt.Sprintf("and %d more", len(unready)-most))
	}
	if missing := w.Wanted - len(w.pods); missing > 0 || len(causes) == 0 {
		causes = append(causes,
			text.Count(max(missing, 1), "pod")+" not created: "+cmp.Or(w.createError, "see its controller's events"))
	}
	return strings.Join(causes, "; ")
}

// isExemptDaemon reports whether a DaemonSet's pod does not count: its node is not Ready and the pod is not failing,
// or its node is on Fargate, which never runs DaemonSets.
func (p snapshotPod) isExemptDaemon() bool {
	return p.node != "" && !p.onNode.Ready && p.status != failing || p.onNode.Kind == plan.FargateNode
}

func (p snapshotPod) String() string {
	reason := cmp.Or(p.reason, "it stopped being Ready")
	switch {
	case p.node == "":
		return fmt.Sprintf("pod %s, which has no node: %s", p.name, reason)
	case p.onNode.Name == "":
		return fmt.Sprintf("pod %s on node %s, which is gone", p.name, p.node)
	case !p.onNode.Ready && p.status != failing:
		reason = "the node is not Ready"
	}
	where := strings.TrimSpace(string(p.onNode.Kind) + " " + cmp.Or(p.onNode.Group, p.onNode.Pool))
	return fmt.Sprintf("pod %s on node %s (%s, %s): %s", p.name, p.node, where, p.onNode.Kubelet, reason)
}
