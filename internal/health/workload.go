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

	pods []member
	// perNode is set if it has a DaemonSet, which must run on every new node too.
	perNode bool
	// hasControllerDown is set if one of its controllers has no Ready pod, which a scale-up of another must not hide.
	partDown bool
	trouble  string
}

// snapshotPod is a pod with its status and its node at the time of a snapshot.
type member struct {
	*pod
	state state
	on    plan.Node
}

// isNamed reports whether name is the workload's own or one of its controllers'.
func (w *Workload) goesBy(name string) bool {
	_, part := w.Controllers[name]
	return part || name == w.Name
}

func (w *Workload) count(s state) (n int) {
	for _, p := range w.pods {
		if p.state == s {
			n++
		}
	}
	return n
}

func (w *Workload) stateOf(uid types.UID) (s state, exists bool) {
	i := slices.IndexFunc(w.pods, func(p member) bool { return p.uid == uid })
	if i < 0 {
		return s, false
	}
	return w.pods[i].state, true
}

// Causes names the pods that are not Ready, each with its node and the reason.
func (w *Workload) Causes() string {
	const most = 3
	unready := slices.DeleteFunc(slices.Clone(w.pods), func(p member) bool { return p.state == ready })
	slices.SortFunc(unready, func(a, b member) int { return cmp.Or(cmp.Compare(b.state, a.state), cmp.Compare(a.name, b.name)) })
	var causes []string
	for _, p := range unready[:min(len(unready), most)] {
		causes = append(causes, p.String())
	}
	if len(unready) > most {
		causes = append(causes, fmt.Sprintf("and %d more", len(unready)-most))
	}
	if missing := w.Wanted - len(w.pods); missing > 0 || len(causes) == 0 {
		causes = append(causes, text.Count(max(missing, 1), "pod")+" not created: "+cmp.Or(w.trouble, "see its controller's events"))
	}
	return strings.Join(causes, "; ")
}

// isExemptDaemon reports whether a DaemonSet's pod does not count: its node is not Ready and the pod is not failing,
// or its node is on Fargate, which never runs DaemonSets.
func (p member) isNotOwed() bool {
	return p.node != "" && !p.on.Ready && p.state != failing || p.on.Kind == plan.FargateNode
}

func (p member) String() string {
	reason := cmp.Or(p.reason, "it stopped being Ready")
	switch {
	case p.node == "":
		return fmt.Sprintf("pod %s, which has no node: %s", p.name, reason)
	case p.on.Name == "":
		return fmt.Sprintf("pod %s on node %s, which is gone", p.name, p.node)
	case !p.on.Ready && p.state != failing:
		reason = "the node is not Ready"
	}
	where := strings.TrimSpace(string(p.on.Kind) + " " + cmp.Or(p.on.Group, p.on.Pool))
	return fmt.Sprintf("pod %s on node %s (%s, %s): %s", p.name, p.node, where, p.on.Kubelet, reason)
}
