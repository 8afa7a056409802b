package nodes

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// roleAnnotation holds the IAM role of a self-managed node.
const roleAnnotation = "sandbox.eksflow.io/role"

// Controller sets a cluster's nodes Ready or NotReady, registers self-managed nodes, and deletes the pods of deleted
// nodes.
type Controller struct {
	Client kubernetes.Interface
	// IsRoleMapped reports whether instances with a role can log in as nodes.
	IsRoleMapped func(ctx context.Context, roleARN string) (bool, error)

	mu          sync.Mutex
	selfManaged []*selfManagedGroup
}

// selfManagedGroup is a set of self-managed nodes. Once it is added, only Run uses it.
type selfManagedGroup struct {
	Group
	role    string
	waiting int
}

// AddSelfManaged adds nodes that join once their role is mapped.
func (f *Controller) AddSelfManaged(t Template, roleARN string, count int) {
	t.NamePrefix = "self-"
	t.Annotations = map[string]string{roleAnnotation: roleARN}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.selfManaged = append(f.selfManaged, &selfManagedGroup{Group{Client: f.Client, Template: t}, roleARN, count})
}

func (f *Controller) selfManagedGroups() []*selfManagedGroup {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.selfManaged)
}

// Run runs the controller until ctx ends. It restarts its watches after any failure.
func (f *Controller) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = f.watchAndSync(ctx) }, 200*time.Millisecond)
}

func (f *Controller) watchAndSync(ctx context.Context) error {
	nodes, err := f.Client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer nodes.Stop()
	network, err := f.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Watch(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + cniDaemonSet,
	})
	if err != nil {
		return err
	}
	defer network.Stop()
	// Access entries cannot be watched, so mappings are polled, but only if a node depends on one.
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for stale := true; ; {
		select {
		case event, open := <-nodes.ResultChan():
			if !open {
				return nil
			}
			if node, ok := event.Object.(*corev1.Node); ok && event.Type == watch.Deleted {
				err = Group{Client: f.Client}.deletePodsOn(ctx, node.Name)
			}
			stale = stale || event.Type == watch.Added
		case event, open := <-network.ResultChan():
			if !open {
				return nil
			}
			stale = stale || event.Type != watch.Modified
		case <-tick.C:
			if stale || len(f.selfManagedGroups()) > 0 {
				stale, err = false, f.sync(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (f *Controller) sync(ctx context.Context) error {
	mapped, err := f.launchMapped(ctx)
	if err != nil {
		return err
	}
	cniInstalled, err := hasCNI(ctx, f.Client)
	if err != nil {
		return err
	}
	list, err := f.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range list.Items {
		node, reason := &list.Items[i], notReadyReason("")
		if role := node.Annotations[roleAnnotation]; role != "" && !mapped[role] {
			reason = roleUnmapped
		} else if !cniInstalled && needsCNI(node) {
			reason = cniMissing
		}
		if reason != notReadyReasonOf(node) {
			if err := updateReadiness(ctx, f.Client, node, reason); err != nil {
				return err
			}
		}
	}
	return nil
}

// launchMapped launches the waiting nodes whose role is mapped, and returns which roles are mapped.
func (f *Controller) launchMapped(ctx context.Context) (mapped map[string]bool, err error) {
	mapped = map[string]bool{}
	for _, m := range f.selfManagedGroups() {
		if mapped[m.role], err = f.IsRoleMapped(ctx, m.role); err != nil {
			return nil, err
		}
		if mapped[m.role] && m.waiting > 0 {
			names, err := m.Launch(ctx, m.waiting)
			m.waiting -= len(names)
			if err != nil {
				return nil, err
			}
		}
	}
	return mapped, nil
}
