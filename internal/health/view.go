// Package health compares a cluster's workloads with a baseline. A workload is the top-level owner of some pods, of
// any kind.
package health

import (
	"cmp"
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// listPageSize balances the number of requests against their size on a large cluster.
const listPage = 500

// controller is a summary of a Deployment, ReplicaSet, StatefulSet or DaemonSet.
type controller struct {
	owner     spec.ObjectRef
	wanted    int
	createdAt time.Time
	// createError is why it cannot create pods, if known.
	trouble string
}

// View is a summary of a cluster's pods, their controllers and their nodes.
type View struct {
	owners  *owners
	changes []func() error
	stop    context.CancelFunc

	mu   sync.Mutex
	pods map[types.UID]*pod
	// terminating pods do not count, but a StatefulSet cannot replace one until it is gone.
	terminating map[types.UID]*pod
	controllers map[spec.ObjectRef]controller
	nodes       map[string]plan.Node
	broken      error
}

// NewView returns an empty view, for a caller that lists the objects itself and passes them to Add. read fetches a pod
// owner of any other kind.
func NewView(read OwnerReader) *View {
	return &View{
		stop: func() {}, owners: newOwners(read), pods: map[types.UID]*pod{}, terminating: map[types.UID]*pod{},
		controllers: map[spec.ObjectRef]controller{}, nodes: map[string]plan.Node{},
	}
}

// Add records a Node, Pod, Deployment, ReplicaSet, StatefulSet or DaemonSet. It ignores other kinds.
func (v *View) Add(object runtime.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch typed := object.(type) {
	case *corev1.Node:
		v.seeNode(typed, false)
	case *corev1.Pod:
		v.seePod(typed, false)
	case *appsv1.Deployment:
		v.seeDeployment(typed, false)
	case *appsv1.ReplicaSet:
		v.seeReplicaSet(typed, false)
	case *appsv1.StatefulSet:
		v.seeStatefulSet(typed, false)
	case *appsv1.DaemonSet:
		v.seeDaemonSet(typed, false)
	}
}

// List lists a cluster's objects into a view. Close the view afterwards.
func List(ctx context.Context, client *kube.Client) (*View, error) {
	v := NewView(client.ReadPodOwner)
	core := client.Typed().CoreV1()
	apps := client.Typed().AppsV1()
	ctx, v.stop = context.WithCancel(ctx)
	for _, list := range []func(context.Context) error{
		lister(v, core.Nodes(), "", v.seeNode),
		lister(v, apps.Deployments(""), "", v.seeDeployment),
		lister(v, apps.ReplicaSets(""), "", v.seeReplicaSet),
		lister(v, apps.StatefulSets(""), "", v.seeStatefulSet),
		lister(v, apps.DaemonSets(""), "", v.seeDaemonSet),
		lister(v, core.Pods(""), "status.phase!=Succeeded,status.phase!=Failed", v.seePod),
	} {
		if err := list(ctx); err != nil {
			v.Close()
			return nil, err
		}
	}
	return v, nil
}

func lister[List, Item runtime.Object](v *View, resource kube.Watchable[List], fields string, see func(Item, bool)) func(context.Context) error {
	return func(ctx context.Context) error {
		changes, err := kube.Follow(ctx, resource, metav1.ListOptions{FieldSelector: fields, Limit: listPage}, func(item Item, gone bool) {
			v.mu.Lock()
			defer v.mu.Unlock()
			see(item, gone)
		})
		v.changes = append(v.changes, changes)
		return err
	}
}

// Watch keeps the view current until it is closed or a watch fails.
func (v *View) Watch() {
	for _, changes := range v.changes {
		go func() {
			err := changes()
			v.mu.Lock()
			defer v.mu.Unlock()
			v.broken = cmp.Or(v.broken, err)
		}()
	}
}

// Broken returns the error that ended a watch, or nil while the view is current.
func (v *View) Broken() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.broken
}

// Close ends the watches.
func (v *View) Close() { v.stop() }

func (v *View) seePod(p *corev1.Pod, gone bool) {
	delete(v.terminating, p.UID)
	if !gone && p.DeletionTimestamp != nil {
		v.terminating[p.UID] = podOf(p, nil)
	}
	if gone || !serves(p) {
		delete(v.pods, p.UID)
		return
	}
	v.pods[p.UID] = podOf(p, v.pods[p.UID])
}

func (v *View) seeNode(n *corev1.Node, gone bool) {
	if gone {
		delete(v.nodes, n.Name)
		return
	}
	v.nodes[n.Name] = observe.NodeOf(n)
}

func (v *View) seeDeployment(d *appsv1.Deployment, gone bool) {
	v.seeController("Deployment", d, gone, d.Spec.Replicas, "")
}

func (v *View) seeReplicaSet(r *appsv1.ReplicaSet, gone bool) {
	var trouble string
	for _, c := range r.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure {
			trouble = withMessage(c.Reason, c.Message)
		}
	}
	v.seeController("ReplicaSet", r, gone, r.Spec.Replicas, trouble)
}

func (v *View) seeStatefulSet(s *appsv1.StatefulSet, gone bool) {
	v.seeController("StatefulSet", s, gone, s.Spec.Replicas, "")
}

func (v *View) seeDaemonSet(d *appsv1.DaemonSet, gone bool) {
	v.seeController("DaemonSet", d, gone, &d.Status.DesiredNumberScheduled, "")
}

func (v *View) seeController(kind string, object metav1.Object, gone bool, wanted *int32, trouble string) {
	ref := spec.ObjectRef{APIVersion: appsVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	if gone || object.GetDeletionTimestamp() != nil {
		delete(v.controllers, ref)
		return
	}
	v.controllers[ref] = controller{
		owner: refOf(ref.Namespace, metav1.GetControllerOfNoCopy(object)), wanted: int(ptr.Deref(wanted, 1)),
		createdAt: object.GetCreationTimestamp().Time, trouble: trouble,
	}
}
