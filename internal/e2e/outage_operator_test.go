package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

const (
	// busyChurn is shorter than any case's --steady, so a gate that waits for quiet never passes.
	busyChurn = 1500 * time.Millisecond
	// calmChurn saves CPU in cases that mostly wait for a timeout.
	calmChurn = 5 * time.Second
)

// appOperator simulates the workloads' owners and the custom kinds' controller. It reads pods from the watcher, so a
// pass with nothing to do sends no request.
type appOperator struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
	watcher *outageWatcher
	rng     rng
	period  time.Duration

	mu   sync.Mutex
	apps []*operatedApp
	// churning says whether workloads are being scaled and deployed, and churned how often they were.
	churning  bool
	churned   int
	lastError error
}

type operatedApp struct {
	randomApp
	// minReplicas is the size that scaling goes back to.
	minReplicas int
	// written is what the API server has.
	written   randomApp
	reference metav1.OwnerReference
	// replicaSets has the size of each of a Canary's revisions.
	replicaSets map[string]int
}

func (o *appOperator) run(ctx context.Context) {
	for lastChurn := time.Now(); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		o.mu.Lock()
		if o.churning && time.Since(lastChurn) > o.period {
			lastChurn = time.Now()
			o.churn()
		}
		for _, a := range o.apps {
			// The API server is away during an upgrade. The next pass tries again.
			if err := o.reconcile(ctx, a); err != nil {
				o.lastError = err
			}
		}
		o.mu.Unlock()
	}
}

// churn scales or deploys one workload.
func (o *appOperator) churn() {
	busy := slices.DeleteFunc(slices.Clone(o.apps), func(a *operatedApp) bool {
		return !a.scales && !a.deploys || a.written != a.randomApp
	})
	if len(busy) == 0 {
		return
	}
	o.churned++
	switch a := oneOf(o.rng, busy...); {
	case a.deploys && (!a.scales || o.rng.chance(50)):
		// As a pipeline does, a deploy waits for the one before.
		if a.isSettled(o.watcher.podsOf(a.name)) {
			a.revision++
		} else {
			o.churned--
		}
	case a.replicas > a.minReplicas:
		a.replicas = a.minReplicas
	default:
		a.replicas += 1 + o.rng.IntN(2)
	}
}

// change edits every workload between two passes.
func (o *appOperator) change(edit func(*randomApp)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, a := range o.apps {
		edit(&a.randomApp)
	}
}

func (o *appOperator) setChurning(on bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.churning = on
}

// current returns the workloads as their owners want them now.
func (o *appOperator) current() (apps []randomApp) {
	o.change(func(a *randomApp) { apps = append(apps, *a) })
	return apps
}

// isSettled reports whether the workload has exactly the pods that it wants, and all that can be are Ready.
func (a randomApp) isSettled(pods []podState) bool {
	ready := 0
	for _, pod := range pods {
		if pod.ready && pod.revision == a.revisionOf(0) {
			ready++
		}
	}
	return len(pods) == a.replicas && ready == a.expectedReady()
}

func (o *appOperator) reconcile(ctx context.Context, a *operatedApp) error {
	if a.written != a.randomApp {
		resource, object := a.owner()
		uid, err := o.write(ctx, resource, a.meta(a.name), object)
		if err != nil {
			return err
		}
		a.written = a.randomApp
		a.reference = metav1.OwnerReference{
			APIVersion: resource.GroupVersion().String(), Kind: string(a.kind), Name: a.name, UID: uid,
			Controller: new(true),
		}
	}
	pods := o.watcher.podsOf(a.name)
	switch a.kind {
	case ownerDeployment: // Its own controller does all the work.
	case ownerCanary:
		return o.reconcileReplicaSets(ctx, a, pods)
	case ownerDatabase, ownerBroker:
		return o.reconcilePods(ctx, a, pods)
	case ownerStatefulSet:
		// The StatefulSet controller does not delete a failing pod of an old revision.
		return o.deletePods(ctx, a,
			slices.DeleteFunc(a.outdated(pods), func(pod podState) bool { return pod.ready }))
	}
	return nil
}

func (o *appOperator) write(
	ctx context.Context, resource schema.GroupVersionResource, meta metav1.ObjectMeta, object any,
) (types.UID, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return "", err
	}
	written, err := o.dynamic.Resource(resource).Namespace(meta.Namespace).
		Patch(ctx, meta.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "owner", Force: new(true)})
	if err != nil {
		return "", err
	}
	return written.GetUID(), nil
}

// reconcileReplicaSets brings up the new revision in full, and then deletes the old ones.
func (o *appOperator) reconcileReplicaSets(ctx context.Context, a *operatedApp, pods []podState) error {
	want := map[string]int{}
	for ordinal := range a.replicas {
		want[a.revisionOf(ordinal)]++
	}
	for revision, size := range want {
		if a.replicaSets[revision] == size {
			continue
		}
		set := appsv1.ReplicaSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"},
			ObjectMeta: a.meta(a.name + "-" + revision),
			Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(size)), Template: a.template(revision)},
		}
		set.OwnerReferences = []metav1.OwnerReference{a.reference}
		set.Spec.Selector = &metav1.LabelSelector{MatchLabels: set.Spec.Template.Labels}
		if _, err := o.write(ctx, appsv1.SchemeGroupVersion.WithResource("replicasets"), set.ObjectMeta,
			set); err != nil {
			return err
		}
		a.replicaSets[revision] = size
	}
	if !a.isSettled(slices.DeleteFunc(pods, func(pod podState) bool { return want[pod.revision] == 0 })) {
		return nil
	}
	for _, revision := range slices.Collect(maps.Keys(a.replicaSets)) {
		if want[revision] == 0 {
			err := o.client.AppsV1().ReplicaSets(a.namespace()).Delete(ctx, a.name+"-"+revision, metav1.DeleteOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
			delete(a.replicaSets, revision)
		}
	}
	return nil
}

// reconcilePods keeps one pod for each ordinal, and replaces those of an old revision one at a time.
func (o *appOperator) reconcilePods(ctx context.Context, a *operatedApp, pods []podState) error {
	whole := len(pods) == a.replicas && !slices.ContainsFunc(pods, func(pod podState) bool { return !pod.ready })
	for ordinal := range a.replicas {
		name := fmt.Sprint(a.name, "-", ordinal)
		if slices.ContainsFunc(pods, func(pod podState) bool { return pod.name == name }) {
			continue
		}
		template := a.template(a.revisionOf(ordinal))
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name = name
		pod.OwnerReferences = []metav1.OwnerReference{a.reference}
		if _, err := o.client.CoreV1().Pods(a.namespace()).
			Create(ctx, pod, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	var unwanted []podState
	for i, pod := range a.outdated(pods) {
		if !pod.ready || pod.ordinal() >= a.replicas || whole && i == 0 {
			unwanted = append(unwanted, pod)
		}
	}
	return o.deletePods(ctx, a, unwanted)
}

// outdated returns the pods that are of another revision than their ordinal's, or beyond the last ordinal.
func (a randomApp) outdated(pods []podState) []podState {
	return slices.DeleteFunc(slices.Clone(pods), func(pod podState) bool {
		return pod.deleting || pod.ordinal() < a.replicas && pod.revision == a.revisionOf(pod.ordinal())
	})
}

func (o *appOperator) deletePods(ctx context.Context, a *operatedApp, pods []podState) (failed error) {
	for _, pod := range pods {
		same := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.uid))}
		err := o.client.CoreV1().Pods(a.namespace()).Delete(ctx, pod.name, same)
		if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}
