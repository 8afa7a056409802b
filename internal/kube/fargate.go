package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// FargateProfileLabel is the label that names a pod's Fargate profile.
const FargateProfileLabel = "eks.amazonaws.com/fargate-profile"

const (
	// maxStartingPods bounds the pods of all workloads that have been evicted and whose replacements are not Ready.
	maxStartingPods = 100
	// launchesPerSecond is half of the rate at which Fargate launches an account's pods in a region.
	launchesPerSecond = 10
)

// ListFargatePods lists the pods that Fargate runs, or is about to.
func (c *Client) ListFargatePods(ctx context.Context) (pods []*corev1.Pod, err error) {
	err = Each(ctx, c.typed.CoreV1().Pods("").List, metav1.ListOptions{LabelSelector: FargateProfileLabel},
		func(pod *corev1.Pod) {
			pods = append(pods, pod)
		})
	return pods, err
}

func controllerKind(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// IsSafelyRecreated reports whether a pod is unfinished and its controller is known to recreate it with no work lost.
// Any other controller's pod may be a task, or a database's primary.
func IsSafelyRecreated(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && needsEviction(pod) &&
		slices.Contains([]schema.GroupKind{replicaSetKind, statefulSetKind, replicationControllerKind},
			controllerKind(owner))
}

// WorkloadOf returns the kind and name of a pod's workload: its Deployment or Rollout, else its controller, else the
// pod itself. It relies on how ReplicaSets are named, which saves reading them.
func WorkloadOf(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "Pod", pod.Name
	}
	if owner.Kind == replicaSetKind.Kind {
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); ok {
			return "Deployment", name
		}
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["rollouts-pod-template-hash"]); ok {
			return "Rollout", name
		}
	}
	return owner.Kind, owner.Name
}

func workloadName(pod *corev1.Pod) string {
	kind, name := WorkloadOf(pod)
	return kind + " " + pod.Namespace + "/" + name
}

// FargateRollOptions say when a workload's next pods may be evicted.
type FargateRollOptions struct {
	// MaxSurge is the size of a workload's waves, after its canary.
	MaxSurge api.Surge
	// Steady is how long a new pod must stay Ready, and Timeout how long it may take to become Ready.
	Steady, Timeout time.Duration
	// Waived lists the workloads, as "Kind namespace/name", whose pods may fail.
	Waived []string
	// IsRetry is set on a later attempt, where a pod that is missing at the start may be one that an earlier attempt
	// evicted.
	IsRetry bool
}

// FargateRoll evicts Fargate pods so that their controllers recreate them. A Fargate pod has no old node to fall back
// to, so each workload loses one canary pod first, and then a wave at a time. Workloads go side by side, and all stop
// if a new pod fails.
type FargateRoll struct {
	client    *Client
	options   FargateRollOptions
	workloads map[string]*workloadRoll
	launches  *rate.Limiter
}

// NewFargateRoll starts a roll of Fargate pods.
func (c *Client) NewFargateRoll(options FargateRollOptions) *FargateRoll {
	return &FargateRoll{
		client: c, options: options, workloads: map[string]*workloadRoll{},
		launches: rate.NewLimiter(launchesPerSecond, launchesPerSecond),
	}
}

// EvictFromNodes makes one pass of evictions from old Fargate nodes. It returns a problem.NotYet until the only old
// nodes left are those whose pods would not be safely recreated.
func (r *FargateRoll) EvictFromNodes(ctx context.Context, old []string) error {
	pods, err := r.client.ListFargatePods(ctx)
	if err != nil {
		return err
	}
	awaited, err := r.evictNextPods(ctx, pods, func(pod *corev1.Pod) bool {
		return slices.Contains(old, pod.Spec.NodeName)
	}, false)
	if err != nil {
		return err
	}
	for _, node := range old {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }) {
			awaited = append(awaited, "node "+node+" to leave the cluster")
		}
	}
	return fargateWait(len(old), awaited)
}

// EvictFromProfile makes one pass of evictions from a profile. It returns a problem.NotYet until the profile's pods
// have moved to another. EKS deletes the pods that cannot move all at once, with the profile, so it also waits until
// their PodDisruptionBudgets allow that, except for the waived workloads.
func (r *FargateRoll) EvictFromProfile(ctx context.Context, profile string, waived []string) error {
	pods, err := r.client.ListFargatePods(ctx)
	if err != nil {
		return err
	}
	isOld := func(pod *corev1.Pod) bool { return pod.Labels[FargateProfileLabel] == profile }
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !isOld(pod) || !needsEviction(pod) })
	awaited, err := r.evictNextPods(ctx, pods, isOld, true)
	if err == nil && len(awaited) == 0 {
		staying := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || slices.Contains(waived, workloadName(pod))
		})
		awaited, err = r.client.describePodsOverPDB(ctx, staying, "eviction cannot move it off the profile")
		for i := range awaited {
			awaited[i] = "the removal of " + awaited[i]
		}
	}
	if err != nil {
		return err
	}
	return fargateWait(len(pods), awaited)
}

func fargateWait(left int, awaited []string) error {
	if len(awaited) == 0 {
		return nil
	}
	return problem.AwaitFewer("Fargate pods", left, "%s", text.JoinFirst(awaited, 5))
}

// evictNextPods evicts the pods of each workload's wave, unless any workload has a failing new pod, and returns
// what it waits for. With leaveReturning, it stops evicting a workload's pods once a replacement is old too.
func (r *FargateRoll) evictNextPods(
	ctx context.Context, onFargate []*corev1.Pod, isOld func(*corev1.Pod) bool, leaveReturning bool,
) ([]string, error) {
	r.trackWorkloads(onFargate, isOld)
	podsOf, err := r.listPodsByWorkload(ctx)
	if err != nil {
		return nil, err
	}
	var failing, awaited []string
	toEvict := map[string][]*corev1.Pod{}
	room := maxStartingPods
	for _, name := range slices.Sorted(maps.Keys(podsOf)) {
		w, pods := r.workloads[name], podsOf[name]
		w.recordControllers(pods)
		wanted, err := r.client.desiredReplicas(ctx, w.namespace, w.controllers)
		if err != nil {
			return nil, err
		}
		if leaveReturning && w.hasOldReplacement(pods, isOld) {
			w.cannotMove = true
		}
		next := w.nextStep(pods, wanted, isOld, time.Now())
		room -= w.starting
		switch {
		case next.timedOut:
			return nil, problem.New(problem.TimedOut,
				"%s has not recovered after %s (timeouts.health), so no more pods are evicted: "+
					"still waiting for %s", name, r.options.Timeout, next.awaited)
		case next.failing:
			failing = append(failing, next.awaited)
		case len(next.evict) > 0:
			toEvict[name] = next.evict
		case next.awaited != "":
			awaited = append(awaited, next.awaited)
		}
	}
	if len(failing) > 0 {
		return failing, nil
	}
	evicting, err := r.evictWaves(ctx, toEvict, room)
	return append(evicting, awaited...), err
}

// evictWaves evicts at most room pods, and returns what it then waits for. A refusal leaves the rest of that workload's
// wave to a later pass.
func (r *FargateRoll) evictWaves(
	ctx context.Context, waves map[string][]*corev1.Pod, room int,
) (awaited []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(waves)) {
		for _, pod := range waves[name] {
			if room <= 0 || r.launches.Tokens() < 1 {
				return append(awaited, "Fargate to start the pods that were evicted, before any more"), nil
			}
			result, err := r.client.evict(ctx, pod)
			if err != nil {
				return nil, err
			}
			awaited = append(awaited, "the eviction of "+result.describe(pod))
			if !result.accepted {
				break
			}
			r.launches.Reserve()
			r.workloads[name].noteEviction()
			room--
		}
	}
	return awaited, nil
}

// trackWorkloads starts, or reopens, the roll of each workload that has an old pod.
func (r *FargateRoll) trackWorkloads(onFargate []*corev1.Pod, isOld func(*corev1.Pod) bool) {
	for _, pod := range onFargate {
		if !isOld(pod) || !IsSafelyRecreated(pod) {
			continue
		}
		name := workloadName(pod)
		if r.workloads[name] == nil {
			r.workloads[name] = newWorkloadRoll(name, pod.Namespace, r.options)
		}
		r.workloads[name].finished = false
	}
}

// listPodsByWorkload returns all pods of the unfinished workloads, since a new pod need not be on Fargate.
func (r *FargateRoll) listPodsByWorkload(ctx context.Context) (map[string][]*corev1.Pod, error) {
	podsOf := map[string][]*corev1.Pod{}
	namespaces := sets.New[string]()
	for name, w := range r.workloads {
		if !w.finished {
			podsOf[name] = nil
			namespaces.Insert(w.namespace)
		}
	}
	for namespace := range namespaces {
		err := Each(ctx, r.client.typed.CoreV1().Pods(namespace).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
			name := workloadName(pod)
			if pods, unfinished := podsOf[name]; unfinished && IsSafelyRecreated(pod) {
				podsOf[name] = append(pods, pod)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return podsOf, nil
}

// desiredReplicas returns how many pods some controllers want in total. A deleted controller wants none.
func (c *Client) desiredReplicas(
	ctx context.Context, namespace string, controllers map[string]schema.GroupKind,
) (int, error) {
	getScale := map[schema.GroupKind]func(context.Context, string, metav1.GetOptions) (*autoscalingv1.Scale, error){
		replicaSetKind:            c.typed.AppsV1().ReplicaSets(namespace).GetScale,
		statefulSetKind:           c.typed.AppsV1().StatefulSets(namespace).GetScale,
		replicationControllerKind: c.typed.CoreV1().ReplicationControllers(namespace).GetScale,
	}
	wanted := 0
	for name, kind := range controllers {
		scale, err := getScale[kind](ctx, name, metav1.GetOptions{})
		if err == nil {
			wanted += int(scale.Spec.Replicas)
		} else if IgnoreNotFound(err) != nil {
			return 0, err
		}
	}
	return wanted, nil
}
