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
	"github.com/eksflow/eksflow/workflows/api"
)

// listPageSize balances the number of requests against their size on a large cluster.
const listPageSize = 500

// controller is a summary of a Deployment, ReplicaSet, StatefulSet or DaemonSet.
type controller struct {
	owner     api.ObjectRef
	desired   int
	createdAt time.Time
	// createError is why it cannot create pods, if known.
	createError string
}

// View is a summary of a cluster's pods, their controllers and their nodes.
type View struct {
	owners  *ownerCache
	watches []func() error
	stop    context.CancelFunc

	mu   sync.Mutex
	pods map[types.UID]*pod
	// terminating pods do not count, but a StatefulSet cannot replace one until it is gone.
	terminating map[types.UID]*pod
	controllers map[api.ObjectRef]controller
	nodes       map[string]plan.Node
	watchErr    error
}

// NewView returns an empty view, for a caller that lists the objects itself and passes them to Add. read fetches a pod
// owner of any other kind.
func NewView(read OwnerReader) *View {
	return &View{
		stop: func() {}, owners: newOwnerCache(read), pods: map[types.UID]*pod{}, terminating: map[types.UID]*pod{},
		controllers: map[api.ObjectRef]controller{}, nodes: map[string]plan.Node{},
	}
}

// Add records a Node, Pod, Deployment, ReplicaSet, StatefulSet or DaemonSet. It ignores other kinds.
func (v *View) Add(object runtime.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch typed := object.(type) {
	case *corev1.Node:
		v.setNode(typed, false)
	case *corev1.Pod:
		v.setPod(typed, false)
	case *appsv1.Deployment:
		v.setDeployment(typed, false)
	case *appsv1.ReplicaSet:
		v.setReplicaSet(typed, false)
	case *appsv1.StatefulSet:
		v.setStatefulSet(typed, false)
	case *appsv1.DaemonSet:
		v.setDaemonSet(typed, false)
	}
}

// List lists a cluster's objects into a view. Close the view afterwards.
func List(ctx context.Context, client *kube.Client) (*View, error) {
	v := NewView(client.ReadPodOwner)
	core := client.Typed().CoreV1()
	apps := client.Typed().AppsV1()
	ctx, v.stop = context.WithCancel(ctx)
	for _, list := range []func(context.Context) error{
		lister(v, core.Nodes(), "", v.setNode),
		lister(v, apps.Deployments(""), "", v.setDeployment),
		lister(v, apps.ReplicaSets(""), "", v.setReplicaSet),
		lister(v, apps.StatefulSets(""), "", v.setStatefulSet),
		lister(v, apps.DaemonSets(""), "", v.setDaemonSet),
		lister(v, core.Pods(""), "status.phase!=Succeeded,status.phase!=Failed", v.setPod),
	} {
		if err := list(ctx); err != nil {
			v.Close()
			return nil, err
		}
	}
	return v, nil
}

func lister[List, Item runtime.Object](
	v *View, resource kube.Watchable[List], fields string, set func(Item, bool),
) func(context.Context) error {
	return func(ctx context.Context) error {
		changes, err := kube.ListAndWatch(ctx, resource, metav1.ListOptions{FieldSelector: fields, Limit: listPageSize},
			func(item Item, gone bool) {
				v.mu.Lock()
				defer v.mu.Unlock()
				set(item, gone)
			})
		v.watches = append(v.watches, changes)
		return err
	}
}

// Watch keeps the view current until it is closed or a watch fails.
func (v *View) Watch() {
	for _, changes := range v.watches {
		go func() {
			err := changes()
			v.mu.Lock()
			defer v.mu.Unlock()
			v.watchErr = cmp.Or(v.watchErr, err)
		}()
	}
}

// WatchError returns the error that ended a watch, or nil while the view is current.
func (v *View) WatchError() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.watchErr
}

// Close ends the watches.
func (v *View) Close() { v.stop() }

func (v *View) setPod(p *corev1.Pod, gone bool) {
	delete(v.terminating, p.UID)
	if !gone && p.DeletionTimestamp != nil {
		v.terminating[p.UID] = podOf(p, nil)
	}
	if gone || !isLongRunning(p) {
		delete(v.pods, p.UID)
		return
	}
	v.pods[p.UID] = podOf(p, v.pods[p.UID])
}

func (v *View) setNode(n *corev1.Node, gone bool) {
	if gone {
		delete(v.nodes, n.Name)
		return
	}
	v.nodes[n.Name] = observe.NodeOf(n)
}

func (v *View) setDeployment(d *appsv1.Deployment, gone bool) {
	v.setController("Deployment", d, gone, d.Spec.Replicas, "")
}

func (v *View) setReplicaSet(r *appsv1.ReplicaSet, gone bool) {
	var createError string
	for _, c := range r.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure {
			createError = withMessage(c.Reason, c.Message)
		}
	}
	v.setController("ReplicaSet", r, gone, r.Spec.Replicas, createError)
}

func (v *View) setStatefulSet(s *appsv1.StatefulSet, gone bool) {
	v.setController("StatefulSet", s, gone, s.Spec.Replicas, "")
}

func (v *View) setDaemonSet(d *appsv1.DaemonSet, gone bool) {
	v.setController("DaemonSet", d, gone, &d.Status.DesiredNumberScheduled, "")
}

func (v *View) setController(kind string, object metav1.Object, gone bool, wanted *int32, createError string) {
	ref := api.ObjectRef{APIVersion: appsVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	if gone || object.GetDeletionTimestamp() != nil {
		delete(v.controllers, ref)
		return
	}
	v.controllers[ref] = controller{
		owner: refOf(ref.Namespace, metav1.GetControllerOfNoCopy(object)), desired: int(ptr.Deref(wanted, 1)),
		createdAt: object.GetCreationTimestamp().Time, createError: createError,
	}
}
