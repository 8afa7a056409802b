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

// Fleet keeps a cluster's nodes Ready or NotReady, lets self-managed ones
// join, and clears the pods of those that are deleted.
type Fleet struct {
	Client kubernetes.Interface
	// Mapped says whether machines with that role can log in as nodes.
	Mapped func(ctx context.Context, roleARN string) (bool, error)

	mu          sync.Mutex
	selfManaged []*machines
}

// machines are self-managed nodes. Once added, only Run touches them.
type machines struct {
	Group
	role    string
	waiting int
}

// AddSelfManaged adds machines that join once their role is mapped.
func (f *Fleet) AddSelfManaged(t Template, roleARN string, count int) {
	t.NamePrefix, t.Annotations = "self-", map[string]string{roleAnnotation: roleARN}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.selfManaged = append(f.selfManaged, &machines{Group{Client: f.Client, Template: t}, roleARN, count})
}

func (f *Fleet) added() []*machines {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.selfManaged)
}

// Run works until ctx ends. Any failure is repaired by starting again.
func (f *Fleet) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = f.follow(ctx) }, 200*time.Millisecond)
}

func (f *Fleet) follow(ctx context.Context) error {
	nodes, err := f.Client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer nodes.Stop()
	network, err := f.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + networkDaemonSet})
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
				err = Group{Client: f.Client}.clear(ctx, node.Name)
			}
			stale = stale || event.Type == watch.Added
		case event, open := <-network.ResultChan():
			if !open {
				return nil
			}
			stale = stale || event.Type != watch.Modified
		case <-tick.C:
			if stale || len(f.added()) > 0 {
				stale, err = false, f.sync(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (f *Fleet) sync(ctx context.Context) error {
	mapped, err := f.join(ctx)
	if err != nil {
		return err
	}
	networked, err := hasNetwork(ctx, f.Client)
	if err != nil {
		return err
	}
	list, err := f.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range list.Items {
		node, why := &list.Items[i], trouble("")
		if role := node.Annotations[roleAnnotation]; role != "" && !mapped[role] {
			why = noAccess
		} else if !networked && needsNetwork(node) {
			why = noNetwork
		}
		if why != troubleOf(node) {
			if err := report(ctx, f.Client, node, why); err != nil {
				return err
			}
		}
	}
	return nil
}

// join launches the waiting machines whose role is mapped, and says which roles are.
func (f *Fleet) join(ctx context.Context) (mapped map[string]bool, err error) {
	mapped = map[string]bool{}
	for _, m := range f.added() {
		if mapped[m.role], err = f.Mapped(ctx, m.role); err != nil {
			return nil, err
		}
		if mapped[m.role] && m.waiting > 0 {
			names, err := m.Launch(ctx, m.waiting)
			if m.waiting -= len(names); err != nil {
				return nil, err
			}
		}
	}
	return mapped, nil
}
